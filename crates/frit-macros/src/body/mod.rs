//! Writes a function's body down as data, and prepares the copy of it from which rustc infers the types.
//!
//! Each constant and each callee moves out of the copy into a `let` before it. The copy then uses that variable, which
//! so gets the type that the original had; and the data uses it too, for its value.

mod matches;
mod prints;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Block, Expr, ExprCall, ExprForLoop, Ident, Item, Label, Lifetime, Member, Pat, Result, Stmt, UnOp};

use crate::subset::{self, name_of, refuse};

/// A loop or a labelled block, with the variables of the scopes that `break` and `continue` leave.
struct Target {
    label: Option<Ident>,
    exit: usize,
    next: Option<usize>,
}

#[derive(Default)]
pub struct Body {
    /// The function's type parameters.
    pub types: Vec<Ident>,
    /// What stands before the copy.
    pub before: Vec<TokenStream>,
    pub variables: usize,
    /// The variables in scope, innermost last.
    names: Vec<(Ident, usize)>,
    targets: Vec<Target>,
}

fn node(span: Span, kind: TokenStream, operands: impl IntoIterator<Item = TokenStream>) -> TokenStream {
    let line = span.unwrap().line() as u32;
    let operands = operands.into_iter();
    quote!(__frit::Node::new(#line, __frit::Kind::#kind, [#(#operands),*]))
}

fn unit(span: Span) -> TokenStream {
    node(span, quote!(List), [])
}

fn constant(span: Span, value: impl ToTokens) -> TokenStream {
    let value = quote_spanned!(span=> __frit::KernelConstant::constant(&#value));
    node(span, quote!(Constant(#value)), [])
}

fn dtype(ty: impl ToTokens) -> TokenStream {
    quote_spanned!(ty.span()=> __frit::dtype::<#ty>())
}

/// An expression without the brackets around it.
fn bare(expression: &mut Expr) -> &mut Expr {
    match expression {
        Expr::Paren(inner) => bare(&mut inner.expr),
        Expr::Group(inner) => bare(&mut inner.expr),
        _ => expression,
    }
}

/// Whether this is a literal, with what decides its type: `-128i8` and `4_000_000_000 as u32` don't come apart.
fn is_literal(expression: &mut Expr) -> bool {
    match bare(expression) {
        Expr::Lit(_) | Expr::Const(_) => true,
        Expr::Unary(it) => matches!(it.op, UnOp::Neg(_)) && is_literal(&mut it.expr),
        Expr::Cast(it) => is_literal(&mut it.expr),
        Expr::Array(it) => it.elems.iter_mut().all(is_literal),
        _ => false,
    }
}

/// The arguments and the receiver of `expression`, if it calls `method`; else the expression itself.
fn peeled<'e>(expression: &'e mut Expr, method: &str) -> (Option<Vec<&'e mut Expr>>, &'e mut Expr) {
    let expression = bare(expression);
    if !matches!(expression, Expr::MethodCall(call) if call.method == method) {
        return (None, expression);
    }
    let Expr::MethodCall(call) = expression else { unreachable!() };
    (Some(call.args.iter_mut().collect()), bare(&mut call.receiver))
}

impl Body {
    fn declare(&mut self, count: usize) -> usize {
        self.variables += count;
        self.variables - count
    }

    fn hoist(&mut self, span: Span, value: impl ToTokens) -> Ident {
        let name = format_ident!("__frit_{}", self.before.len(), span = span);
        self.before.push(quote!(let #name = #value;));
        name
    }

    /// The parameters' patterns, and the body. It must be the first call.
    pub fn function(&mut self, parameters: &[&Pat], block: &mut Block) -> Result<(Vec<TokenStream>, TokenStream)> {
        subset::no_cfg(block.to_token_stream())?;
        let items = block.stmts.extract_if(.., |stmt| matches!(stmt, Stmt::Item(Item::Const(_) | Item::Use(_))));
        self.before.extend(items.map(Stmt::into_token_stream));
        let exit = self.declare(2);
        let patterns = parameters.iter().map(|pattern| self.pattern(pattern)).collect::<Result<_>>()?;
        Ok((patterns, node(block.span(), quote!(Scope(#exit)), [self.block(block)?])))
    }

    fn pattern(&mut self, pattern: &Pat) -> Result<TokenStream> {
        let items = match pattern {
            Pat::Ident(it) if it.by_ref.is_none() && it.subpat.is_none() => {
                let variable = self.declare(1);
                self.names.push((it.ident.clone(), variable));
                return Ok(quote!(__frit::Pattern::Bind(#variable)));
            }
            Pat::Wild(_) => return Ok(quote!(__frit::Pattern::Ignore)),
            Pat::Type(it) => return self.pattern(&it.pat),
            Pat::Paren(it) => return self.pattern(&it.pat),
            Pat::Tuple(it) => &it.elems,
            Pat::Slice(it) => &it.elems,
            Pat::Struct(it) => {
                let names = it.fields.iter().map(|field| subset::field(&field.member)).collect::<Result<Vec<_>>>()?;
                let patterns = it.fields.iter().map(|field| self.pattern(&field.pat)).collect::<Result<Vec<_>>>()?;
                return Ok(quote!(__frit::Pattern::Struct(::std::vec![#((#names, #patterns)),*])));
            }
            _ => {
                return refuse(
                    pattern,
                    "a kernel's patterns are names, `_`, and structs, whole tuples and arrays of those",
                );
            }
        };
        let items = items.iter().map(|item| self.pattern(item)).collect::<Result<Vec<_>>>()?;
        Ok(quote!(__frit::Pattern::List(::std::vec![#(#items),*])))
    }

    fn block(&mut self, block: &mut Block) -> Result<TokenStream> {
        let outer = self.names.len();
        let span = block.span();
        let has_value = matches!(block.stmts.last(), Some(Stmt::Expr(_, None)));
        let statements = block.stmts.iter_mut().map(|statement| self.statement(statement));
        let statements = statements.collect::<Result<Vec<_>>>()?;
        self.names.truncate(outer);
        Ok(node(span, quote!(Block), statements.into_iter().chain((!has_value).then(|| unit(span)))))
    }

    fn statement(&mut self, statement: &mut Stmt) -> Result<TokenStream> {
        match statement {
            Stmt::Expr(expression, _) => self.expression(expression),
            Stmt::Local(local) => {
                if let Some((token, _)) = local.init.as_ref().and_then(|init| init.diverge.as_ref()) {
                    return refuse(token, "a kernel has no `let .. else`: write an `if`");
                }
                let value = local.init.as_mut().map(|init| self.expression(&mut init.expr)).transpose()?;
                let pattern = self.pattern(&local.pat)?;
                Ok(node(local.let_token.span, quote!(Let(#pattern)), value))
            }
            Stmt::Macro(it) => self.print(&mut it.mac),
            Stmt::Item(item) => refuse(item, "a kernel holds only `const` and `use`, at its top: move this outside it"),
        }
    }

    fn all<'e>(&mut self, expressions: impl IntoIterator<Item = &'e mut Expr>) -> Result<Vec<TokenStream>> {
        expressions.into_iter().map(|expression| self.expression(expression)).collect()
    }

    fn variable(&self, expression: &Expr) -> Option<usize> {
        let Expr::Path(path) = expression else { return None };
        self.names.iter().rfind(|(name, _)| path.path.is_ident(name)).map(|&(_, variable)| variable)
    }

    fn expression(&mut self, expression: &mut Expr) -> Result<TokenStream> {
        let expression = bare(expression);
        let span = expression.span();
        if let Some(variable) = self.variable(expression) {
            return Ok(node(span, quote!(Variable(#variable)), []));
        } else if matches!(expression, Expr::Path(_)) || is_literal(expression) {
            let name = self.hoist(span, &expression);
            *expression = Expr::Verbatim(name.to_token_stream());
            return Ok(constant(span, name));
        }
        let (kind, operands) = match expression {
            Expr::Tuple(it) => (quote!(List), self.all(&mut it.elems)?),
            Expr::Array(it) => (quote!(List), self.all(&mut it.elems)?),
            Expr::Repeat(syn::ExprRepeat { expr, len, .. }) => (quote!(Repeat(#len)), self.all([&mut **expr])?),
            Expr::Field(syn::ExprField { base, member: Member::Unnamed(index), .. }) => {
                (quote!(Field(#index)), self.all([&mut **base])?)
            }
            Expr::Field(syn::ExprField { base, member: Member::Named(name), .. }) => {
                let name = name_of(name);
                (quote!(Member(#name)), self.all([&mut **base])?)
            }
            Expr::Struct(it) => {
                let names = it.fields.iter().map(|field| subset::field(&field.member)).collect::<Result<Vec<_>>>()?;
                it.fields.iter_mut().for_each(|field| field.colon_token = Some(Default::default()));
                let values = it.fields.iter_mut().map(|field| &mut field.expr).chain(it.rest.as_deref_mut());
                (quote!(Struct(::std::vec![#(#names),*])), self.all(values)?)
            }
            Expr::Match(it) => return self.match_expression(it),
            Expr::Macro(it) => return self.print(&mut it.mac),
            Expr::Index(it) => (quote!(Index), self.all([&mut *it.expr, &mut *it.index])?),
            Expr::Reference(it) => {
                let mutable = it.mutability.is_some();
                (quote!(Borrow(#mutable)), self.all([&mut *it.expr])?)
            }
            Expr::Unary(it) => {
                let operator = it.op.to_token_stream().to_string();
                let kind = if operator == "*" { quote!(Deref) } else { quote!(Operator(#operator)) };
                (kind, self.all([&mut *it.expr])?)
            }
            Expr::Binary(it) => {
                let operator = it.op.to_token_stream().to_string().replace(' ', "");
                let mut operands = self.all([&mut *it.left, &mut *it.right])?;
                let assigned = operator.strip_suffix('=').filter(|_| !["==", "!=", "<=", ">="].contains(&&*operator));
                match (it.op, assigned) {
                    (BinOp::And(_), _) => operands.push(constant(span, false)),
                    (BinOp::Or(_), _) => operands.insert(1, constant(span, true)),
                    (_, Some(op)) => {
                        return Ok(node(span, quote!(Assign(::core::option::Option::Some(#op))), operands));
                    }
                    _ => return Ok(node(span, quote!(Operator(#operator)), operands)),
                }
                (quote!(If), operands)
            }
            Expr::Assign(it) => {
                (quote!(Assign(::core::option::Option::None)), self.all([&mut *it.left, &mut *it.right])?)
            }
            Expr::Cast(it) if matches!(*it.ty, syn::Type::Infer(_)) => return refuse(&it.ty, "name the type here"),
            Expr::Cast(it) => {
                let dtype = dtype(&it.ty);
                (quote!(Cast(#dtype)), self.all([&mut *it.expr])?)
            }
            Expr::MethodCall(it) => {
                let kind = match it.turbofish.as_ref().and_then(|types| types.args.first()).map(dtype) {
                    Some(dtype) if it.method == "cast" => quote!(Cast(#dtype)),
                    None if it.method == "cast" => return refuse(&it.method, "name the type, as in `.cast::<f32>()`"),
                    _ => subset::method(&it.method).map(|name| quote!(Method(#name)))?,
                };
                (kind, self.all(std::iter::once(&mut *it.receiver).chain(&mut it.args))?)
            }
            Expr::Call(it) => (self.callee(it)?, self.all(&mut it.args)?),
            Expr::If(it) => {
                let condition = self.expression(&mut it.cond)?;
                let then = self.block(&mut it.then_branch)?;
                let otherwise = self.or_unit(span, it.else_branch.as_mut().map(|(_, otherwise)| otherwise))?;
                (quote!(If), vec![condition, then, otherwise])
            }
            Expr::Block(it) if it.label.is_none() => return self.block(&mut it.block),
            Expr::Block(it) => return self.target(&it.label, &mut it.block, None),
            Expr::Loop(it) => return self.target(&it.label, &mut it.body, Some((quote!(Loop), vec![]))),
            Expr::While(it) => {
                let condition = self.all([&mut *it.cond])?;
                return self.target(&it.label, &mut it.body, Some((quote!(While), condition)));
            }
            Expr::ForLoop(it) => return self.for_loop(it),
            Expr::Return(it) => (quote!(Jump(0)), vec![self.or_unit(span, it.expr.as_mut())?]),
            Expr::Break(it) => {
                (self.jump(span, &it.label, |target| Some(target.exit))?, vec![self.or_unit(span, it.expr.as_mut())?])
            }
            Expr::Continue(it) => (self.jump(span, &it.label, |target| target.next)?, vec![unit(span)]),
            _ => return subset::unsupported(expression),
        };
        Ok(node(span, kind, operands))
    }

    fn or_unit(&mut self, span: Span, expression: Option<&mut Box<Expr>>) -> Result<TokenStream> {
        expression.map_or(Ok(unit(span)), |expression| self.expression(expression))
    }

    fn callee(&mut self, call: &mut ExprCall) -> Result<TokenStream> {
        let (span, Expr::Path(syn::ExprPath { qself: None, path, .. })) = (call.func.span(), bare(&mut call.func))
        else {
            return refuse(&call.func, "a kernel calls functions by name: write a #[frit::func]");
        };
        if let [ty, function] = path.segments.iter().map(|segment| &segment.ident).collect::<Vec<_>>()[..]
            && (self.types.contains(ty) || subset::PRIMITIVES.split(' ').any(|primitive| ty == primitive))
        {
            let dtype = dtype(ty);
            return match function.to_string().as_str() {
                "from" => Ok(quote!(Cast(#dtype))),
                "from_bits" => Ok(quote!(FromBits(#dtype))),
                _ => subset::method(function).map(|name| quote!(Method(#name))),
            };
        }
        // A plain function has no type of its name, so the outer `Callee` stays in sight, and says what is wrong.
        let generics = path.segments.last_mut().map(|last| std::mem::take(&mut last.arguments));
        let callee = quote_spanned!(span=> {
            use __frit::PlainFunction as Callee;
            { use #path as Callee; Callee::callee #generics () }
        });
        let name = self.hoist(span, callee);
        *call.func = Expr::Verbatim(quote_spanned!(span=> (#name.0)));
        Ok(quote!(Call(#name.1)))
    }

    fn jump(&self, span: Span, label: &Option<Lifetime>, scope: fn(&Target) -> Option<usize>) -> Result<TokenStream> {
        let is_meant = |target: &&Target| match label {
            Some(label) => target.label.as_ref() == Some(&label.ident),
            None => target.next.is_some(),
        };
        let scope = self.targets.iter().rfind(is_meant).and_then(scope);
        scope
            .map(|scope| quote!(Jump(#scope)))
            .ok_or_else(|| syn::Error::new(span, "there is no such loop around this"))
    }

    /// A labelled block, or a loop of this kind with these operands before its body.
    fn target(
        &mut self,
        label: &Option<Label>,
        body: &mut Block,
        header: Option<(TokenStream, Vec<TokenStream>)>,
    ) -> Result<TokenStream> {
        let span = body.span();
        let exit = self.declare(2);
        let next = header.is_some().then(|| self.declare(2));
        self.targets.push(Target { label: label.as_ref().map(|label| label.name.ident.clone()), exit, next });
        let mut code = self.block(body)?;
        self.targets.pop();
        if let Some((kind, operands)) = header {
            code = node(span, kind, operands.into_iter().chain([node(span, quote!(Scope(#next)), [code])]));
        }
        Ok(node(span, quote!(Scope(#exit)), [code]))
    }

    fn for_loop(&mut self, it: &mut ExprForLoop) -> Result<TokenStream> {
        let span = it.expr.span();
        let (step, rest) = peeled(&mut it.expr, "step_by");
        let (reversed, range) = peeled(rest, "rev");
        let Expr::Range(syn::ExprRange { start: Some(start), limits, end: Some(end), .. }) = range else {
            return refuse(
                range,
                "a kernel loops over `a..b` or `a..=b`, then `.rev()`, then `.step_by(n)`: index with that",
            );
        };
        let inclusive = matches!(limits, syn::RangeLimits::Closed(_));
        let reversed = reversed.is_some();
        let mut bounds = self.all([&mut **start, &mut **end].into_iter().chain(step.into_iter().flatten()))?;
        bounds.resize(3, constant(span, 1usize));

        let outer = self.names.len();
        let pattern = self.pattern(&it.pat)?;
        let kind = quote!(For { pattern: #pattern, inclusive: #inclusive, reversed: #reversed });
        let code = self.target(&it.label, &mut it.body, Some((kind, bounds)));
        self.names.truncate(outer);
        code
    }
}
