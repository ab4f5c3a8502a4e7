//! Atomic accesses, which are all relaxed.

use frit_ir::{Access, Atomic, Effect, Type, Value};

use super::Printer;
use super::memory::Operand;
use super::register::{typed, untyped};

impl Printer<'_> {
    pub(super) fn atomic(&mut self, access: &Access, effect: Effect, result: Option<Value>) {
        let Operand { guard, space, address, .. } = self.operand(access, 1);
        let ty = Type::of(self.kernel.memory(access.memory).dtype());
        let reach = format!("relaxed.{}.{space}", if space == "shared" { "cta" } else { "gpu" });
        let operands: String = effect.operands().map(|value| format!(", {}", self.register(value))).collect();
        let (name, suffix) = match effect {
            Effect::Load | Effect::Store(_) => ("", untyped(ty)),
            Effect::Update(Atomic::Add, _) => ("add", typed(if ty.is_float() { ty } else { ty.unsigned() })),
            Effect::Update(Atomic::Min, _) => ("min", typed(ty)),
            Effect::Update(Atomic::Max, _) => ("max", typed(ty)),
            Effect::Update(Atomic::And, _) => ("and", untyped(ty)),
            Effect::Update(Atomic::Or, _) => ("or", untyped(ty)),
            Effect::Update(Atomic::Xor, _) => ("xor", untyped(ty)),
            Effect::Update(Atomic::Exchange, _) => ("exch", untyped(ty)),
            Effect::CompareExchange { .. } => ("cas", untyped(ty)),
        };
        let old = result.map(|result| self.register(result)).unwrap_or_else(|| self.temporary(ty));
        if access.mask.is_some() && result.is_some() {
            emit!(self, "mov.{} {old}, 0", untyped(ty));
        }
        match effect {
            Effect::Load => emit!(self, "{guard}ld.{reach}.{suffix} {old}, {address}"),
            Effect::Store(_) => emit!(self, "{guard}st.{reach}.{suffix} {address}{operands}"),
            Effect::Update(op, _) if result.is_none() && op != Atomic::Exchange => {
                emit!(self, "{guard}red.{reach}.{name}.{suffix} {address}{operands}");
            }
            _ => emit!(self, "{guard}atom.{reach}.{name}.{suffix} {old}, {address}{operands}"),
        }
    }
}
