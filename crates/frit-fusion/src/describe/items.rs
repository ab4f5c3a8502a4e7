//! Turns a cluster's items into terms. A complex item becomes two, so that nothing further on knows of such numbers.

use std::cmp::Reverse;

use frit_ir::{DType, Type};
use index_vec::index_vec;

use super::spec::{Argument, INNER, Number, Scatter, Store, Term, TermId, TermOp};
use super::{Access, Description};
use crate::computation::Dims;
use crate::cut::cluster::{Definition, Item, Location, Output};
use crate::cut::index::ItemId;
use crate::graph::{Graph, Kind};
use crate::operation::complex::{self, RealOp};
use crate::operation::{ElementOp, ReduceOp};
use crate::size::Size;

impl Description<'_> {
    /// Adds each item after its operands, and after the indices that choose its element.
    pub(super) fn add_items(&mut self, graph: &Graph) {
        let items = &self.cluster.items;
        let space = &self.cluster.space;
        let mut stack: Vec<ItemId> = items.indices().collect();
        // The cut adds items from the outputs back, so they are nearly in this order already.
        stack.sort_by_key(|&id| Reverse((items[id].node, id)));
        while let Some(&id) = stack.last() {
            let item = &items[id];
            let height = stack.len();
            if self.parts[id].is_empty() {
                let earlier = item.operands.iter().copied().chain(space.items_in(item.point.indices()));
                stack.extend(earlier.filter(|&earlier| self.parts[earlier].is_empty()));
                if stack.len() > height {
                    continue;
                }
                self.parts[id] = self.item(graph, item);
            }
            stack.pop();
        }
    }

    fn item(&mut self, graph: &Graph, item: &Item) -> Dims<TermId> {
        let dtype_of = |item: &Item| graph.nodes[item.node].dtype;
        let dtype = dtype_of(item);
        let real = dtype_of(item).real();
        let parts = 0..dtype_of(item).parts();
        let operands: Dims<Dims<TermId>> = item.operands.iter().map(|&id| Dims::from_slice(&self.parts[id])).collect();
        let mut flat = Dims::<TermId>::new();
        operands.iter().for_each(|parts| flat.extend_from_slice(parts));
        let term = match &item.definition {
            Definition::Open => unreachable!("the cut reaches every node"),
            Definition::Same if matches!(graph.nodes[item.node].kind, Kind::Gather(..)) => {
                let source = &self.cluster.items[item.operands[0]];
                let indices = self.cluster.space.items_in(source.point.indices());
                let indices: Dims<TermId> = indices.iter().map(|&index| self.parts[index][0]).collect();
                return flat.iter().map(|&term| self.after_checks(term, &indices)).collect();
            }
            Definition::Same => return flat,
            Definition::Given => return parts.map(|part| self.term(TermOp::Given(part), real, Dims::new())).collect(),
            Definition::Load(location, index) => {
                let guard = self.all_hold(&item.point.guard);
                let load = |part| {
                    let (buffer, index, access) = self.access_of_part((location, index), (dtype, part), false);
                    let term = self.term(TermOp::Load { buffer, index }, real, guard.into_iter().collect());
                    self.accesses.push(Access { term: Some(term), ..access });
                    term
                };
                return parts.map(load).collect();
            }
            &Definition::Scalar(scalar) => {
                let known = self.scalars.get(&scalar).copied();
                let argument = known.unwrap_or_else(|| self.argument(Type::of(dtype), Argument::Scalar(scalar)));
                self.scalars.insert(scalar, argument);
                self.term(TermOp::Scalar(argument), real, flat)
            }
            Definition::Position(index) => {
                let index = self.merged_linear(index);
                self.term(TermOp::Position(index), real, flat)
            }
            &Definition::Element(op) => {
                let from = dtype_of(&self.cluster.items[item.operands[operands.len() - 1]]);
                return complex::expand(op, [from, dtype], &operands, &mut |op, dtype, operands| {
                    let op = match op {
                        RealOp::Element(op) => TermOp::Element(op),
                        RealOp::Call(callee) => TermOp::Call(callee),
                        RealOp::Zero => TermOp::Zero,
                    };
                    self.term(op, dtype, operands.into())
                });
            }
            Definition::Call(callee) => {
                let guard = self.all_hold(&item.point.guard);
                self.term(TermOp::Call(*callee), dtype, flat.into_iter().chain(guard).collect())
            }
            &Definition::Index { extent, check } => {
                let is_wide = dtype.size().max(self.body.terms[flat[0]].dtype.size()) == 8;
                let ty = if is_wide { Type::I64 } else { Type::I32 };
                let extent = self.argument(ty, Argument::Size(extent, ty));
                let status = check.map(|check| self.buffer(&Location::Status(check), Size::ZERO, DType::I64, true));
                let guard = check.and_then(|_| self.all_hold(&item.point.guard));
                self.term(TermOp::Index { extent, status }, dtype, flat.into_iter().chain(guard).collect())
            }
            Definition::Inside(bounds) => {
                let Some(inside) = self.all_hold(bounds) else { return operands[1].clone() };
                let select = |part: usize| [inside, operands[1][part], operands[0][part]];
                return parts.map(|part| self.element(ElementOp::Select, real, &select(part))).collect();
            }
            &Definition::Reduce(op, serial, ref position) => {
                let axis = serial.map_or(INNER, |axis| self.axis_of(axis));
                let position = self.merged_linear(position);
                let reduce = |part: usize| match op {
                    ReduceOp::Sum => {
                        self.term(TermOp::Reduce { op, axis, position, part: 0 }, real, [flat[part]][..].into())
                    }
                    _ => self.term(TermOp::Reduce { op, axis, position, part }, real, flat.clone()),
                };
                return parts.map(reduce).collect();
            }
        };
        self.padded(&[term], dtype)
    }

    /// A gathered term, made to need those of its indices that it doesn't use, as when the source is a broadcast. They
    /// would otherwise never be computed, and so never checked.
    fn after_checks(&mut self, term: TermId, indices: &[TermId]) -> TermId {
        let terms = &mut self.body.terms;
        let mut is_used = index_vec![false; terms.len()];
        is_used[term] = true;
        for id in terms.indices().rev() {
            if is_used[id] {
                terms[id].inputs().for_each(|input| is_used[input] = true);
            }
        }
        let needs: Dims<TermId> = indices.iter().copied().filter(|&index| !is_used[index]).collect();
        if needs.is_empty() || !terms.iter().any(|term| matches!(term.op, TermOp::Index { status: Some(_), .. })) {
            return term;
        }
        let axes = needs.iter().fold(terms[term].axes, |axes, &index| axes | terms[index].axes);
        let phase = needs.iter().fold(terms[term].phase, |phase, &index| phase.max(terms[index].phase));
        let op = TermOp::Element(ElementOp::Cast);
        terms.push(Term { op, dtype: terms[term].dtype, operands: Dims::from_elem(term, 1), needs, axes, phase })
    }

    /// The parts, with an imaginary zero if `dtype` has one more.
    fn padded(&mut self, parts: &[TermId], dtype: DType) -> Dims<TermId> {
        let mut part =
            |nth| parts.get(nth).copied().unwrap_or_else(|| self.term(TermOp::Zero, dtype.real(), Dims::new()));
        (0..dtype.parts()).map(&mut part).collect()
    }

    fn element(&mut self, op: ElementOp, dtype: DType, operands: &[TermId]) -> TermId {
        self.term(TermOp::Element(op), dtype, operands.into())
    }

    pub(super) fn add_output(&mut self, output: &Output, dtype: DType, streaming: bool) {
        let len: Option<Number> = output.scatter.map(|scatter| self.number(scatter.len));
        for (part, term) in self.parts[output.item].clone().into_iter().enumerate() {
            let (buffer, index, access) = self.access_of_part((&output.location, &output.index), (dtype, part), true);
            let scatter = output.scatter.zip(len).map(|(scatter, len)| Scatter {
                op: scatter.op,
                position: self.parts[scatter.item][0],
                len,
                stride: dtype.parts(),
            });
            self.body.stores.push(Store { term, buffer, index, streaming, scatter });
            self.accesses.push(access);
        }
    }
}
