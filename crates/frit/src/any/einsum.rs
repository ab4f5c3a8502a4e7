//! Einstein's summation, as matrix products of two arrays at a time, in the order that takes the fewest multiplications.

use frit_fusion::{Window, WindowAxis};

use super::reduce::working_type;
use super::view::view;
use crate::error::{Call, refuse};
use crate::{AnyArray, Array, DType, Numeric, Result, shape};

/// Up to so many arrays, every order is tried. More are taken greedily.
const MOST_SEARCHED: usize = 8;
/// The labels are the letters in ASCII's order, and then the axes of `...` from the last.
const LETTERS: usize = 52;
const LABELS: usize = LETTERS + shape::MOST_AXES;

/// A bit for each label.
type Set = u128;

fn set_of(labels: &[usize]) -> Set {
    labels.iter().fold(0, |set, label| set | 1 << label)
}

/// The labels of an array with so many axes, or of a result whose `...` stands for so many.
fn labels_of(text: &str, axes: impl FnOnce(usize) -> Option<usize>, call: Call) -> Result<Vec<usize>> {
    let letters = |text: &str| {
        let label = |letter: char| match letter {
            'A'..='Z' => Ok(letter as usize - 'A' as usize),
            'a'..='z' => Ok(letter as usize - 'a' as usize + LETTERS / 2),
            _ => refuse!(call, Axis, "the subscripts have {letter:?} where a letter or one `...` is expected"),
        };
        text.chars().map(label).collect::<Result<Vec<_>>>()
    };
    let Some((front, back)) = text.split_once("...") else { return letters(text) };
    let [front, back] = [letters(front)?, letters(back)?];
    let unnamed = axes(front.len() + back.len()).unwrap_or(0);
    Ok(front.into_iter().chain((LETTERS..LETTERS + unnamed).rev()).chain(back).collect())
}

/// An array whose axes have different labels.
#[derive(Clone)]
struct Term {
    array: AnyArray,
    labels: Vec<usize>,
}

struct Summation {
    extents: [usize; LABELS],
    output: Set,
    call: Call,
}

impl Summation {
    fn size(&self, set: Set) -> f64 {
        (0..LABELS).filter(|label| set >> label & 1 != 0).map(|label| self.extents[label] as f64).product()
    }

    /// The diagonal of the axes that share a label, without those that broadcast.
    fn term(&self, array: &AnyArray, given: &[usize]) -> Result<Term> {
        let node = array.node()?;
        let mut term = Term { array: super::array(node), labels: given.to_vec() };
        while let Some((first, second)) = repeated(&term.labels) {
            let label = term.labels.remove(second);
            term.labels.remove(first);
            term.labels.push(label);
            term.array = term.array.moveaxis([first, second], [-2, -1]).diagonal(0);
        }
        let node = term.array.node()?;
        let kept: Vec<usize> =
            (0..term.labels.len()).filter(|&axis| node.shape[axis] == self.extents[term.labels[axis]]).collect();
        let mut window = Window::whole(&node.shape);
        window.axes = kept.iter().map(|&axis| WindowAxis::new(node.shape[axis], axis, 1)).collect();
        Ok(Term {
            array: AnyArray::new(view(node, window, self.call)),
            labels: kept.iter().map(|&axis| term.labels[axis]).collect(),
        })
    }

    /// The term with an axis for each group of labels, and summed over its others.
    fn arranged(&self, term: &Term, groups: &[Vec<usize>]) -> Result<AnyArray> {
        let order = groups.concat();
        let (kept, summed): (Vec<usize>, Vec<usize>) =
            (0..term.labels.len()).partition(|&axis| order.contains(&term.labels[axis]));
        let array = match term.array.dtype()? {
            _ if summed.is_empty() => super::array(term.array.node()?),
            DType::Bool => term.array.any(summed),
            dtype => term.array.sum(summed).cast(dtype),
        };
        let axes: Vec<usize> =
            order.iter().filter_map(|label| kept.iter().position(|&axis| term.labels[axis] == *label)).collect();
        let extent = |group: &Vec<usize>| group.iter().map(|&label| self.extents[label]).product();
        let extents: Vec<usize> = groups.iter().filter(|group| !group.is_empty()).map(extent).collect();
        // Unlike a reshape, a new axis leaves it plain to the planner which way the array's memory runs.
        let empty = (0..groups.len()).filter(|&nth| groups[nth].is_empty());
        Ok(empty.fold(array.permute_dims(axes).reshape(extents), |array, nth| array.expand_dims(nth)))
    }

    /// The product of two terms, summed over the labels that aren't needed afterwards.
    fn contracted(&self, left: &Term, right: &Term, needed: Set) -> Result<Term> {
        let [ours, theirs] = [left, right].map(|term| set_of(&term.labels));
        let among = |term: &Term, set: Set| {
            term.labels.iter().copied().filter(|label| set >> label & 1 != 0).collect::<Vec<_>>()
        };
        let batch = among(left, theirs & needed);
        let depth = among(left, theirs & !needed);
        let rows = among(left, !theirs & needed);
        let columns = among(right, !ours & needed);
        let labels = [&batch[..], &rows, &columns].concat();
        let extents: Vec<usize> = labels.iter().map(|&label| self.extents[label]).collect();
        shape::check_size(&extents, left.array.dtype()?, self.call)?;
        // The batch keeps its axes, since joining them may cost a division for each element.
        let groups = |last: [&Vec<usize>; 2]| {
            batch.iter().map(|&label| vec![label]).chain(last.map(Vec::clone)).collect::<Vec<_>>()
        };
        let product =
            self.arranged(left, &groups([&rows, &depth]))?.matmul(&self.arranged(right, &groups([&depth, &columns]))?);
        Ok(Term { array: product.reshape(extents), labels })
    }

    /// The labels of some of the terms, and of those the ones that the output or another term has.
    fn kept_of(&self, terms: &[Term], subset: usize) -> Set {
        let of = |is_in: bool| {
            (0..terms.len())
                .filter(|nth| (subset >> nth & 1 != 0) == is_in)
                .fold(0, |set, nth| set | set_of(&terms[nth].labels))
        };
        of(true) & (of(false) | self.output)
    }

    fn in_best_order(&self, terms: &[Term]) -> Result<Term> {
        let kept: Vec<Set> = (0..1 << terms.len()).map(|subset| self.kept_of(terms, subset)).collect();
        // For each subset: its least cost, and the terms in its left factor.
        let mut best = vec![(0.0, 0); kept.len()];
        for subset in (1..kept.len()).filter(|subset| !subset.is_power_of_two()) {
            let lefts = (1..subset).filter(|left| left & !subset == 0 && left & subset & subset.wrapping_neg() != 0);
            let cost = |left: usize| {
                (best[left].0 + best[subset ^ left].0 + self.size(kept[left] | kept[subset ^ left]), left)
            };
            best[subset] = lefts
                .rev()
                .map(cost)
                .min_by(|a: &(f64, usize), b| a.0.total_cmp(&b.0))
                .expect("two terms can be parted");
        }
        self.of_subset(terms, kept.len() - 1, &|subset| (best[subset].1, kept[subset]))
    }

    fn of_subset(&self, terms: &[Term], subset: usize, plan: &dyn Fn(usize) -> (usize, Set)) -> Result<Term> {
        if subset.is_power_of_two() {
            return Ok(terms[subset.ilog2() as usize].clone());
        }
        let (left, needed) = plan(subset);
        self.contracted(&self.of_subset(terms, left, plan)?, &self.of_subset(terms, subset ^ left, plan)?, needed)
    }

    /// Contracts the pair whose result is the smallest beside its operands.
    fn take_a_pair(&self, terms: &mut Vec<Term>) -> Result<()> {
        let sets: Vec<Set> = terms.iter().map(|term| set_of(&term.labels)).collect();
        // The labels that at least two terms have, and at least three.
        let [_, twice, thrice] = sets
            .iter()
            .fold([0; 3], |[once, twice, thrice], set| [once | set, twice | once & set, thrice | twice & set]);
        let needed = |a: Set, b: Set| (a | b) & self.output | (a ^ b) & twice | a & b & thrice;
        let growth =
            |&(i, j): &(usize, usize)| self.size(needed(sets[i], sets[j])) - self.size(sets[i]) - self.size(sets[j]);
        let pairs = (0..sets.len()).flat_map(|j| (0..j).map(move |i| (i, j)));
        let (i, j) = pairs
            .map(|pair| (growth(&pair), pair))
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .expect("there are several terms")
            .1;
        let right = terms.remove(j);
        terms[i] = self.contracted(&terms[i], &right, needed(sets[i], sets[j]))?;
        Ok(())
    }
}

/// The first two places that have the same label.
fn repeated(labels: &[usize]) -> Option<(usize, usize)> {
    (0..labels.len())
        .find_map(|second| Some((labels[..second].iter().position(|&label| label == labels[second])?, second)))
}

fn einsum(subscripts: &str, arrays: &[&AnyArray], call: Call) -> Result<AnyArray> {
    /// As in NumPy.
    const MOST_ARRAYS: usize = 64;
    let text: String = subscripts.split(' ').collect();
    let (inputs, output) = text.split_once("->").map_or((&*text, None), |(inputs, output)| (inputs, Some(output)));
    if inputs.split(',').count() != arrays.len() || arrays.len() > MOST_ARRAYS {
        refuse!(
            call,
            Shape,
            "the subscripts {subscripts:?} don't fit {} arrays, of which there may be {MOST_ARRAYS},",
            arrays.len()
        );
    }
    let model = arrays[0].node()?;
    let mut extents = [1; LABELS];
    let mut counts = [0; LABELS];
    let mut given = Vec::new();
    for (text, array) in inputs.split(',').zip(arrays) {
        let node = array.node_beside(model, call)?;
        let labels = labels_of(text, |named| node.shape.len().checked_sub(named), call)?;
        if node.dtype != model.dtype {
            refuse!(call, Type, "the arrays hold {} and {} (cast one to the other's type)", model.dtype, node.dtype);
        } else if labels.len() != node.shape.len() {
            refuse!(call, Shape, "the subscripts {text:?} don't fit the shape {:?}", node.shape);
        }
        for (&label, &extent) in labels.iter().zip(&node.shape) {
            let is_own = labels.iter().zip(&node.shape).all(|(&other, &theirs)| other != label || theirs == extent);
            if !is_own || (extent != 1 && extents[label] != 1 && extents[label] != extent) {
                refuse!(
                    call,
                    Shape,
                    "the subscripts {text:?} give the shape {:?} a label with two extents",
                    node.shape
                );
            }
            extents[label] = if extent == 1 { extents[label] } else { extent };
            counts[label] += 1;
        }
        given.push(labels);
    }
    let unnamed = counts[LETTERS..].iter().filter(|&&count| count > 0).count();
    let output = match output {
        Some(text) => labels_of(text, |_| Some(unnamed), call)?,
        None => (LETTERS..LETTERS + unnamed).rev().chain((0..LETTERS).filter(|&label| counts[label] == 1)).collect(),
    };
    let lacks_unnamed = output.iter().filter(|&&label| label >= LETTERS).count() < unnamed;
    if lacks_unnamed || repeated(&output).is_some() || output.iter().any(|&label| counts[label] == 0) {
        refuse!(
            call,
            Axis,
            "the result of {subscripts:?} must have the arrays' `...`, and only their labels, once each,"
        );
    }

    let summation = Summation { extents, output: set_of(&output), call };
    let dtype = if arrays.len() > 2 { working_type(model.dtype) } else { model.dtype };
    let terms = arrays.iter().zip(&given).map(|(array, labels)| summation.term(&array.cast(dtype), labels));
    let mut terms = terms.collect::<Result<Vec<_>>>()?;
    while terms.len() > MOST_SEARCHED {
        summation.take_a_pair(&mut terms)?;
    }
    let groups: Vec<_> = output.iter().map(|&label| vec![label]).collect();
    Ok(summation.arranged(&summation.in_best_order(&terms)?, &groups)?.cast(model.dtype))
}

impl AnyArray {
    /// See [`Array::einsum`].
    #[track_caller]
    pub fn einsum(subscripts: &str, arrays: &[&Self]) -> Self {
        Self::or_mistake(einsum(subscripts, arrays, Call::new("einsum")))
    }
}

impl<T: Numeric> Array<T> {
    /// Einstein's summation, with NumPy's subscripts. It multiplies two arrays at a time as matrices, in the cheapest order.
    ///
    /// ```
    /// # use frit::prelude::*;
    /// let x = Array::from_slice(&[1, 2, 3, 4], [2, 2], &Device::preferred()?);
    /// assert_eq!(Array::einsum("ij,kj->ik", [&x, &x]).to_vec()?, [5, 11, 11, 25]);
    /// assert_eq!(Array::einsum("ii", [&x]).item()?, 5);
    /// # Ok::<(), frit::Error>(())
    /// ```
    #[track_caller]
    pub fn einsum<const N: usize>(subscripts: &str, arrays: [&Self; N]) -> Self {
        Self::new(AnyArray::einsum(subscripts, &arrays.map(Self::as_any)))
    }
}
