//! Atomics, from the read-modify-write functions on integers, which are all that OpenCL C 1.2 has.

use frit_ir::{Access, Atomic, Effect, Memory, Type, Value};

use super::Printer;
use super::spelling::{self, reinterpret};

impl Printer<'_> {
    pub(super) fn atomic(&mut self, access: &Access, effect: Effect, result: Option<Value>) {
        let memory = self.kernel.memory(access.memory);
        let ty = Type::of(memory.dtype());
        let is_local = matches!(memory, Memory::Local { .. });
        let carrier = if ty.is_float() { ty.unsigned() } else { ty };
        let name = spelling::of(carrier);
        let space = if is_local { "__local" } else { "__global" };
        let family = if ty.bits() == 64 { "atom" } else { "atomic" };
        let bits = |value| reinterpret(carrier, value);
        self.uses_atomics_64 |= ty.bits() == 64;
        result.into_iter().for_each(|result| self.declare(result, 0));

        let print = |printer: &mut Self| {
            let element = printer.place(access, 1);
            emit!(printer, "volatile {space} {name} *element = (volatile {space} {name} *)&{element};");
            let mut call = |function, operands: String| {
                emit!(printer, "{name} old = {family}_{function}(element, {operands});");
            };
            match effect {
                Effect::Load => call("or", format!("({name})0")),
                Effect::Store(value) | Effect::Update(Atomic::Exchange, value) => call("xchg", bits(value)),
                Effect::Update(Atomic::Add, value) if ty.is_float() => printer.add_float(family, is_local, value),
                Effect::Update(Atomic::Add, value) => call("add", bits(value)),
                Effect::Update(Atomic::Min, value) => call("min", bits(value)),
                Effect::Update(Atomic::Max, value) => call("max", bits(value)),
                Effect::Update(Atomic::And, value) => call("and", bits(value)),
                Effect::Update(Atomic::Or, value) => call("or", bits(value)),
                Effect::Update(Atomic::Xor, value) => call("xor", bits(value)),
                Effect::CompareExchange { expected, value } => {
                    call("cmpxchg", format!("{}, {}", bits(expected), bits(value)));
                }
            }
            result.into_iter().for_each(|result| emit!(printer, "{result} = {};", reinterpret(ty, "old")));
        };
        self.entered(access.mask, |printer| printer.braces("", print));
    }

    /// Adds `value` to `*element`, and declares `old`.
    fn add_float(&mut self, family: &str, is_local: bool, value: Value) {
        let ty = self.kernel.type_of(value);
        let name = spelling::of(ty.unsigned());
        let width = ty.bits();
        if self.target.is_ptx() {
            let class = if width == 64 { 'l' } else { 'r' };
            let bits = spelling::unsigned(ty, value);
            let operands = format!(r#""+{class}"(old) : "l"((ulong)element) : "memory""#);
            let space = if is_local { "shared" } else { "global" };
            emit!(self, "{name} old = {bits};");
            return emit!(self, r#"__asm__ __volatile__("atom.{space}.add.f{width} %0, [%1], %0;" : {operands});"#);
        }
        // A wrong guess costs only another turn. Bits are compared, since a NaN would never equal itself.
        let sum = spelling::unsigned(ty, format_args!("{} + {value}", reinterpret(ty, "guess")));
        emit!(self, "{name} guess, old = *element;");
        emit!(self, "do {{ guess = old; old = {family}_cmpxchg(element, guess, {sum}); }} while (old != guess);");
    }
}
