//! `match`, as a chain of conditions on a variable that holds the value.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{Arm, ExprMatch, Pat, RangeLimits, Result};

use super::{Body, constant, node};
use crate::subset::refuse;

const PATTERNS: &str =
    "a kernel matches integers and `bool`, by literals, constants, ranges, `|`, names, `_`, and tuples of those";

fn both(span: Span, a: TokenStream, b: TokenStream) -> TokenStream {
    node(span, quote!(If), [a, b, constant(span, false)])
}

/// The test that a value lies between two integers, which are both included.
fn within(value: &TokenStream, span: Span, [low, high]: [TokenStream; 2]) -> TokenStream {
    node(span, quote!(Within(#low, #high)), [value.clone()])
}

fn wide(number: impl ToTokens) -> TokenStream {
    quote!(((#number) as i128))
}

impl Body {
    pub(super) fn match_expression(&mut self, it: &mut ExprMatch) -> Result<TokenStream> {
        let span = it.match_token.span;
        let value = self.expression(&mut it.expr)?;
        let variable = self.declare(1);
        let held = node(span, quote!(Let(__frit::Pattern::Bind(#variable))), [value]);
        let arms = self.arms(&node(span, quote!(Variable(#variable)), []), &mut it.arms, span)?;
        Ok(node(span, quote!(Block), [held, arms]))
    }

    /// rustc has checked that some arm matches, so the last needs no test.
    fn arms(&mut self, value: &TokenStream, arms: &mut [Arm], span: Span) -> Result<TokenStream> {
        let Some((arm, rest)) = arms.split_first_mut() else { return Err(syn::Error::new(span, PATTERNS)) };
        let span = arm.pat.span();
        let outer = self.names.len();
        let mut statements = Vec::new();
        let test = self.test(&mut arm.pat, value, &mut statements)?;
        let guard = arm.guard.as_mut().map(|(_, guard)| self.expression(guard)).transpose()?;
        let body = self.expression(&mut arm.body)?;
        self.names.truncate(outer);
        let test = guard.into_iter().fold(test, |test, guard| both(span, test, guard));
        statements.push(if rest.is_empty() {
            body
        } else {
            node(span, quote!(If), [test, body, self.arms(value, rest, span)?])
        });
        Ok(node(span, quote!(Block), statements))
    }

    /// Whether a pattern matches. Its names are bound by the statements that this adds, whether it does or not.
    fn test(
        &mut self,
        pattern: &mut Pat,
        value: &TokenStream,
        statements: &mut Vec<TokenStream>,
    ) -> Result<TokenStream> {
        let span = pattern.span();
        let equal = |number: TokenStream| within(value, span, [wide(&number), wide(&number)]);
        Ok(match pattern {
            Pat::Wild(_) => constant(span, true),
            Pat::Paren(it) => self.test(&mut it.pat, value, statements)?,
            Pat::Lit(it) => equal(it.to_token_stream()),
            Pat::Path(it) => equal(it.to_token_stream()),
            Pat::Ident(it) if it.subpat.is_none() && it.ident.to_string().starts_with(char::is_uppercase) => {
                equal(it.ident.to_token_stream())
            }
            Pat::Ident(it) if it.by_ref.is_none() => {
                let variable = self.declare(1);
                self.names.push((it.ident.clone(), variable));
                statements.push(node(span, quote!(Let(__frit::Pattern::Bind(#variable))), [value.clone()]));
                // With this, rustc refuses a constant in lower case, which would otherwise be taken for a variable here.
                let (_, inner) = it.subpat.get_or_insert_with(|| (Default::default(), Box::new(syn::parse_quote!(_))));
                self.test(inner, value, statements)?
            }
            Pat::Range(it) => {
                let is_open = i128::from(matches!(it.limits, RangeLimits::HalfOpen(_)));
                let low = it.start.as_ref().map_or(quote!(i128::MIN), wide);
                let high = it.end.as_ref().map(wide).map_or(quote!(i128::MAX), |end| quote!(#end - #is_open));
                within(value, span, [low, high])
            }
            Pat::Or(it) => {
                let bound = statements.len();
                let tests =
                    it.cases.iter_mut().map(|case| self.test(case, value, statements)).collect::<Result<Vec<_>>>()?;
                if statements.len() > bound {
                    return refuse(it, "a kernel can't bind names inside `|`: write `name @ (a | b)`");
                }
                tests
                    .into_iter()
                    .reduce(|a, b| node(span, quote!(If), [a, constant(span, true), b]))
                    .expect("it has cases")
            }
            Pat::Tuple(it) => it.elems.iter_mut().enumerate().try_fold(constant(span, true), |all, (nth, item)| {
                let test = self.test(item, &node(span, quote!(Field(#nth)), [value.clone()]), statements)?;
                Ok::<_, syn::Error>(both(span, all, test))
            })?,
            _ => return refuse(pattern, PATTERNS),
        })
    }
}
