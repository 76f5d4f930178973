//! Builds strings, keeping track of where each part was written.

use itertools::Itertools;
use ruff_python_ast::{
    ExprFString, ExprStringLiteral, FStringPart, InterpolatedStringElement, StringFlags,
    StringLiteral,
};

use super::Frame;
use super::expression::Operand;
use crate::flow::{Call, EventKind, Kind, List, Literal, Piece, Site, Ty, Value};

/// A string of more parts than this is unknown, which ends strings that double.
const MAX_PIECES: usize = 512;

/// A computed string as short as this is joined into one literal, since it may be a key or a name.
const MAX_NAME_BYTES: usize = 80;

/// Text is added to each of at most this many templates.
const MAX_CHOICES: usize = 4;

impl<'a> Frame<'a, '_> {
    /// A string that is not written out anywhere.
    pub(super) fn computed(&self, text: &str, site: Site<'a>) -> Value<'a> {
        let literal = Literal { text: self.flow.keep(text), site, braces: 0 };
        self.make(Kind::Text(vec![Piece::Literal(literal)]), site)
    }

    pub(super) fn string(&self, string: &'a ExprStringLiteral) -> Value<'a> {
        let pieces = string.value.iter().map(|part| self.plain_piece(part));
        self.make(Kind::Text(pieces.collect()), self.site(string))
    }

    fn plain_piece(&self, part: &'a StringLiteral) -> Piece<'a> {
        let range = if part.flags.is_unclosed() { part.range } else { part.content_range() };
        Piece::Literal(Literal { text: &part.value, site: self.site(range), braces: 1 })
    }

    pub(super) fn f_string(&mut self, string: &'a ExprFString) -> Value<'a> {
        let mut pieces = Vec::new();
        for part in &string.value {
            let elements = match part {
                FStringPart::Literal(part) => {
                    pieces.push(self.plain_piece(part));
                    continue;
                }
                FStringPart::FString(part) => &part.elements,
            };
            for element in elements {
                match element {
                    InterpolatedStringElement::Literal(it) => {
                        pieces.push(Piece::Literal(Literal {
                            text: &it.value,
                            site: self.site(it),
                            braces: 2,
                        }));
                    }
                    InterpolatedStringElement::Interpolation(it) => {
                        let (value, at) = self.operand(&it.expression);
                        self.emit(EventKind::Format(value), at);
                        if it.format_spec.is_some()
                            || it.debug_text.is_some()
                            || !it.conversion.is_none()
                        {
                            pieces.push(Piece::Hole(self.make(Kind::Unknown(vec![value]), at), at));
                        } else {
                            self.splice(&mut pieces, (value, at));
                        }
                    }
                }
            }
        }
        self.text_of(pieces, self.site(string))
    }

    pub(super) fn concatenate(&self, parts: &[Operand<'a>], site: Site<'a>) -> Value<'a> {
        let text_with = |choice: Option<(Value<'a>, Value<'a>)>| {
            let mut pieces = Vec::new();
            for &(value, at) in parts {
                let chosen = choice.filter(|(all, _)| *all == value).map(|(_, it)| it);
                self.splice(&mut pieces, (chosen.unwrap_or(value), at));
            }
            self.text_of(pieces, site)
        };
        let choice = parts.iter().map(|it| it.0).filter(|it| is_choice_of_templates(*it));
        let each = |all| self.for_each_option(all, site, |it| Some(text_with(Some((all, it)))));
        choice.exactly_one().ok().and_then(each).unwrap_or_else(|| text_with(None))
    }

    fn for_each_option(
        &self,
        choice: Value<'a>,
        site: Site<'a>,
        change: impl Fn(Value<'a>) -> Option<Value<'a>>,
    ) -> Option<Value<'a>> {
        let is_branch = matches!(choice.kind(), Kind::Either { is_branch: true, .. });
        // Each result belongs to the branch that made its option.
        let changed = |option: Value<'a>| {
            Some(self.make_as_of(Kind::Text(change(option)?.pieces()?.to_vec()), option))
        };
        Some(self.either(choice.options().map(changed).collect::<Option<_>>()?, is_branch, site))
    }

    pub(super) fn splice(&self, pieces: &mut Vec<Piece<'a>>, (value, site): Operand<'a>) {
        match value.kind() {
            Kind::Text(parts) => pieces.extend(parts),
            Kind::Int(int) => self.splice(pieces, (self.computed(&int.to_string(), site), site)),
            _ => pieces.push(Piece::Hole(self.frozen(value), site)),
        }
    }

    pub(super) fn text_of(&self, pieces: Vec<Piece<'a>>, site: Site<'a>) -> Value<'a> {
        if pieces.len() > MAX_PIECES {
            return self.unknown(site).typed(Ty::STR);
        }
        let is_name = |piece: &Piece| {
            piece.literal().is_some_and(|it| {
                it.text.len() <= MAX_NAME_BYTES && !it.text.contains([' ', '\n', '{', '}'])
            })
        };
        if pieces.len() > 1 && pieces.iter().all(is_name) {
            let name: String = pieces.iter().filter_map(|it| Some(it.literal()?.text)).collect();
            return self.computed(&name, site);
        }
        self.make(Kind::Text(pieces), site)
    }

    fn is_on_parameter(&self, call: &Call) -> bool {
        let method = call.node.and_then(|it| it.func.as_attribute_expr());
        method.is_some_and(|it| self.is_parameter(&it.value))
    }

    /// The result of a method of `str`, where more is known than its type.
    pub(super) fn string_method(&self, text: Value<'a>, call: &'a Call<'a>) -> Option<Value<'a>> {
        let whole = |change: fn(&str) -> String| {
            let name = text.str().filter(|it| it.len() <= MAX_NAME_BYTES)?;
            Some(self.computed(&change(name), call.site))
        };
        match call.name {
            name if name.ends_with("strip") && is_choice_of_templates(text) => {
                self.for_each_option(text, call.site, |it| self.string_method(it, call))
            }
            "format" => {
                call.arguments
                    .iter()
                    .for_each(|it| self.emit(EventKind::Format(it.value), it.site));
                self.format(text, call)
            }
            "join" => {
                let argument = call.arguments.first()?;
                self.emit(
                    EventKind::Iterate { value: argument.value, is_async: false },
                    argument.site,
                );
                let items = argument.value.list().filter(|it| !it.is_open())?.entries();
                if !items.is_empty() && !items.iter().any(|it| it.is_certain) {
                    return None;
                }
                let items = items.iter().map(|item| match item.is_certain {
                    true => (item.value, item.site),
                    false => (self.make(Kind::Unknown(vec![item.value]), item.site), item.site),
                });
                let parts = Itertools::intersperse(items, (text, text.site())).collect_vec();
                Some(self.concatenate(&parts, call.site))
            }
            "strip" | "lstrip" | "rstrip" if call.arguments.is_empty() => {
                let mut pieces = text.pieces()?.to_vec();
                if let Some(Piece::Literal(first)) =
                    pieces.first_mut().filter(|_| call.name != "rstrip")
                {
                    first.text = first.text.trim_start();
                }
                if let Some(Piece::Literal(last)) =
                    pieces.last_mut().filter(|_| call.name != "lstrip")
                {
                    last.text = last.text.trim_end();
                }
                Some(self.make(Kind::Text(pieces), call.site))
            }
            "strip" | "rstrip" | "removesuffix" => {
                let (whole, cut) = (text.str()?, call.arguments.first()?.value.str()?);
                let is_cut = |letter| cut.contains(letter);
                let rest = match call.name {
                    "strip" => whole.trim_matches(is_cut),
                    "rstrip" => whole.trim_end_matches(is_cut),
                    _ => whole.strip_suffix(cut).unwrap_or(whole),
                };
                Some(if rest == whole { text } else { self.computed(rest, call.site) })
            }
            "replace" => self.replace(text, call),
            "split" if call.arguments.len() <= 1 => {
                let text = text.str().filter(|it| it.len() <= MAX_NAME_BYTES)?;
                let words: Vec<_> = match call.arguments.first() {
                    Some(separator) => text.split(separator.value.str()?).collect(),
                    None => text.split_whitespace().collect(),
                };
                let words = words.into_iter().map(|it| self.computed(it, call.site));
                Some(self.known_list(List::default(), words, call.site))
            }
            "startswith" | "endswith" if self.is_on_parameter(call) => {
                Some(self.make(Kind::Bool(call.affix_test(text.str()?)?), call.site))
            }
            "lower" => whole(str::to_lowercase),
            "upper" => whole(str::to_uppercase),
            _ => None,
        }
    }
}

/// Whether it is one of a few known texts with fields, as after `if strict: template += "..."`.
pub(super) fn is_choice_of_templates(value: Value) -> bool {
    let has_field = |it: Value| {
        it.pieces().is_some_and(|all| {
            all.iter().filter_map(Piece::literal).any(|it| it.text.contains('{'))
        })
    };
    matches!(value.kind(), Kind::Either { options, .. } if options.len() <= MAX_CHOICES && options.iter().all(|it| has_field(*it)))
}
