//! Builds and changes lists and dictionaries.

use std::cell::LazyCell;

use ruff_python_ast::{Expr, ExprDict};

use super::Frame;
use super::expression::Operand;
use crate::flow::{Dict, Entry, EventKind, Item, Kind, List, Site, Ty, Value};

/// How many levels of containers are copied when one is passed to a call.
const FROZEN_LEVELS: usize = 3;

impl<'a> Frame<'a, '_> {
    pub(super) fn list_of(
        &mut self,
        items: &'a [Expr],
        list: List<'a>,
        site: Site<'a>,
    ) -> Value<'a> {
        for item in items {
            if let Expr::Starred(starred) = item {
                let (value, at) = self.operand(&starred.value);
                self.emit(EventKind::Iterate { value, is_async: false }, at);
                let value = self.iterable(value, at);
                self.extend(&list, value, at, true);
            } else {
                let (value, site) = self.operand(item);
                list.push(Item { value, site, is_certain: true });
            }
        }
        self.make(Kind::List(list.into()), site)
    }

    pub(super) fn known_list(
        &self,
        list: List<'a>,
        values: impl IntoIterator<Item = Value<'a>>,
        site: Site<'a>,
    ) -> Value<'a> {
        values
            .into_iter()
            .for_each(|value| list.push(Item { value, site: value.site(), is_certain: true }));
        self.make(Kind::List(list.into()), site)
    }

    pub(super) fn dict_of(&mut self, literal: &'a ExprDict) -> Value<'a> {
        let dict = Dict::default();
        for item in literal {
            let key = item.key.as_ref().map(|key| self.operand(key));
            let value = self.operand(&item.value);
            if let Some(key) = key {
                self.put(&dict, key, value, true);
            } else {
                self.emit(EventKind::Spread(value.0), value.1);
                self.merge(&dict, value.0, true);
            }
        }
        self.make(Kind::Dict(dict.into()), self.site(literal))
    }

    pub(super) fn put(
        &self,
        dict: &Dict<'a>,
        (key, key_site): Operand<'a>,
        (value, site): Operand<'a>,
        is_certain: bool,
    ) {
        let entry = Entry { key, key_site, value, site, is_certain };
        dict.put(match key.str().and_then(|name| dict.get(name)).filter(|_| !is_certain) {
            Some(old) => Entry { value: self.add_option(Some(old.value), value), ..old },
            None => entry,
        });
    }

    pub(super) fn merge(&self, dict: &Dict<'a>, other: Value<'a>, is_certain: bool) {
        let is_certain = is_certain && other.options().count() == 1;
        for option in other.options().filter(|option| !option.is_none()) {
            let Some(source) = option.dict() else {
                dict.spread(option);
                continue;
            };
            for it in source.entries() {
                self.put(
                    dict,
                    (it.key, it.key_site),
                    (it.value, it.site),
                    is_certain && it.is_certain,
                );
            }
            source.spreads().into_iter().for_each(|spread| dict.note_source(spread));
            if source.is_open() {
                dict.spread(option);
            }
        }
    }

    pub(super) fn extend(
        &self,
        list: &List<'a>,
        other: Value<'a>,
        site: Site<'a>,
        is_certain: bool,
    ) {
        let source = other.list();
        // A slice stays what it is, since checks ask what was cut off.
        if !matches!(other.kind(), Kind::List(_) | Kind::Slice(..))
            && let Some(values) = self.sequence(other)
        {
            return values
                .into_iter()
                .for_each(|value| list.push(Item { value, site, is_certain }));
        }
        for item in source.into_iter().flat_map(List::entries) {
            list.push(Item { is_certain: is_certain && item.is_certain, ..item });
        }
        if source.is_none_or(List::is_open) {
            let value = self.make(Kind::Element(other), site).typed(other.ty().item());
            list.push(Item { value, site, is_certain: false });
            list.open();
        }
    }

    pub(super) fn remove(&self, container: Value<'a>, key: Option<&str>) {
        for option in container.options() {
            option.list().into_iter().for_each(List::unsettle);
            option.dict().into_iter().for_each(|dict| dict.remove(key));
        }
    }

    /// A copy of a container as it is now, which later changes leave alone.
    pub(super) fn frozen(&self, value: Value<'a>) -> Value<'a> {
        self.frozen_to(value, FROZEN_LEVELS, &mut 1024)
    }

    fn frozen_to(&self, value: Value<'a>, levels: usize, budget: &mut usize) -> Value<'a> {
        if levels == 0 || *budget == 0 || value.identity() != value {
            return value;
        }
        *budget -= 1;
        let inner = |inner| self.frozen_to(inner, levels - 1, budget);
        let place = LazyCell::new(|| self.place_for(value));
        let kind = match value.kind() {
            Kind::List(list) => {
                let mut copy = list.clone();
                copy.original = Some(value);
                copy.forget(|it| place.lacks(it));
                copy.map_values(inner);
                Kind::List(copy)
            }
            Kind::Dict(dict) => {
                let mut copy = dict.clone();
                copy.original = Some(value);
                copy.forget(|it| place.lacks_entry(it));
                copy.map_values(inner);
                Kind::Dict(copy)
            }
            _ => return value,
        };
        self.make_as_of(kind, value)
    }

    pub(super) fn make_as_of(&self, kind: Kind<'a>, original: Value<'a>) -> Value<'a> {
        let at_origin =
            Frame::new(self.flow, self.journal, self.file, self.scope, original.trail());
        at_origin.make(kind, original.site()).typed(original.ty())
    }

    pub(super) fn copy(&self, of: Value<'a>, site: Site<'a>) -> Value<'a> {
        let kind = if of.dict().is_some() {
            let dict = Dict::default();
            self.merge(&dict, of, true);
            Kind::Dict(dict.into())
        } else {
            let list = List::default();
            self.extend(&list, of, site, true);
            Kind::List(list.into())
        };
        let ty = Some(of.ty()).filter(|ty| {
            matches!((ty, &kind), (Ty::Many(_), Kind::List(_)) | (Ty::Mapping(_), Kind::Dict(_)))
        });
        self.make(kind, site).typed(ty.unwrap_or_default())
    }
}
