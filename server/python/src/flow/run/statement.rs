//! Simple statements, and assignment.

use ruff_python_ast::{Expr, Operator, Stmt, StmtAugAssign};
use ruff_text_size::{Ranged, TextRange};

use super::Frame;
use crate::flow::effects::Effects;
use crate::flow::value::Key;
use crate::flow::{EventKind, Kind, Site, StepKind, Value};

/// Whether execution can get to the end of a block.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Reached,
    Left,
}

impl<'a> Frame<'a, '_> {
    pub(super) fn block(&mut self, body: &'a [Stmt]) -> End {
        for stmt in body {
            let skips = self.skips;
            if self.statement(stmt) == End::Left {
                return End::Left;
            }
            if self.skips != skips {
                let site = self.site(stmt);
                self.enter(StepKind::If { test: self.unknown(site), holds: true }, site);
            }
        }
        End::Reached
    }

    fn statement(&mut self, stmt: &'a Stmt) -> End {
        if self.depth > 0 {
            self.burn_fuel();
        }
        if self.file.is_damaged(header(stmt)) {
            self.skip_damaged(stmt);
            return End::Reached;
        }
        match stmt {
            Stmt::Expr(it) => {
                let value = self.eval(&it.value);
                self.emit(EventKind::Discard(value), self.site(&*it.value));
            }
            Stmt::Assign(assign) => {
                let value = self.eval(&assign.value);
                for target in &assign.targets {
                    self.assign(target, value, self.site(&*assign.value));
                }
            }
            Stmt::AnnAssign(assign) => {
                let Some(expr) = &assign.value else { return End::Reached };
                let value =
                    self.eval(expr).annotated(self.annotated_type(Some(&assign.annotation)));
                self.assign(&assign.target, value, self.site(&**expr));
            }
            Stmt::AugAssign(assign) => self.augment(assign),
            Stmt::TypeAlias(alias) => {
                let value = self.annotation(&alias.value);
                self.assign(&alias.name, value, self.site(&*alias.value));
            }
            Stmt::Delete(delete) => delete.targets.iter().for_each(|target| self.delete(target)),
            Stmt::Assert(assert) => {
                let test = self.test(&assert.test);
                self.enter(StepKind::Guard { test, holds: true }, self.site(stmt));
            }
            Stmt::Import(it) => it.names.iter().for_each(|alias| self.import(alias, None)),
            Stmt::ImportFrom(it) => it.names.iter().for_each(|alias| self.import(alias, Some(it))),
            Stmt::Global(it) => self.declare_outer(&it.names),
            Stmt::Nonlocal(it) => self.declare_outer(&it.names),
            Stmt::FunctionDef(def) => drop(self.define_function(def)),
            Stmt::ClassDef(class) => self.define_class(class),
            Stmt::If(it) => return self.if_statement(it),
            Stmt::For(it) => return self.for_loop(it),
            Stmt::While(it) => self.while_loop(it),
            Stmt::Try(it) => return self.try_statement(it),
            Stmt::With(it) => return self.with_statement(it),
            Stmt::Match(it) => return self.match_statement(it),
            Stmt::Return(it) => {
                let site = it.value.as_deref().map_or(self.site(stmt), |value| self.site(value));
                let value = self.eval_or_none(it.value.as_deref(), site);
                self.give(value, site);
                return self.leave();
            }
            Stmt::Raise(raise) => {
                self.eval_or_none(raise.exc.as_deref(), self.site(stmt));
                return self.leave();
            }
            Stmt::Break(_) => return self.leave(),
            Stmt::Continue(_) => {
                self.skips = self.skips.map(|count| count + 1);
                return self.leave();
            }
            Stmt::Pass(_) | Stmt::IpyEscapeCommand(_) => {}
        }
        End::Reached
    }

    pub(super) fn give(&mut self, value: Value<'a>, site: Site<'a>) {
        self.note_instance(value);
        let value = if self.depth == 0 { self.frozen(value) } else { value };
        self.emit(EventKind::Return(value), site);
        self.returned.push((self.trail, value));
    }

    fn leave(&mut self) -> End {
        self.exits += 1;
        End::Left
    }

    fn declare_outer(&self, names: &'a [ruff_python_ast::Identifier]) {
        self.scope.outer_names.borrow_mut().extend(names.iter().map(|name| name.as_str()));
    }

    /// A statement that does not parse may do anything with the names that it mentions.
    fn skip_damaged(&mut self, stmt: &'a Stmt) {
        let site = self.site(stmt);
        let is_separator = |letter: char| !letter.is_alphanumeric() && !"_.".contains(letter);
        for path in site.text().split(is_separator) {
            let mut parts = path.split('.');
            let mut value = parts.next().and_then(|name| self.lookup(name, site));
            while let Some(owner) = value {
                owner.escape();
                value = parts.next().and_then(|name| owner.remembered(Key::Attribute(name)));
            }
        }
        let defined = match stmt {
            Stmt::FunctionDef(def) => vec![def.name.as_str()],
            Stmt::ClassDef(class) => vec![class.name.as_str()],
            _ => Effects::of(std::slice::from_ref(stmt)).assigned,
        };
        defined.into_iter().for_each(|name| self.bind(name, self.unknown(site)));
    }

    /// `site` is the expression of the value.
    pub(super) fn assign(&mut self, target: &'a Expr, value: Value<'a>, site: Site<'a>) {
        self.mention(target, value);
        match target {
            Expr::Name(name) => self.bind(&name.id, value),
            Expr::Attribute(attribute) => {
                let (owner, name) =
                    (self.eval(&attribute.value).present(), attribute.attr.as_str());
                self.emit(EventKind::SetAttribute { owner, name, value }, self.site(target));
                self.set_attribute(owner, name, value);
            }
            Expr::Subscript(item) => {
                let (owner, key) = (self.eval(&item.value).present(), self.eval(&item.slice));
                self.emit(EventKind::SetItem { owner, key, value }, self.site(target));
                self.set_item(owner, (key, self.site(&*item.slice)), (value, site));
            }
            Expr::Tuple(tuple) => self.unpack(&tuple.elts, value, site),
            Expr::List(list) => self.unpack(&list.elts, value, site),
            Expr::Starred(rest) => self.assign(&rest.value, value, site),
            _ => {}
        }
    }

    fn unpack(&mut self, targets: &'a [Expr], value: Value<'a>, site: Site<'a>) {
        self.emit(EventKind::Iterate { value, is_async: false }, site);
        let rest = targets.iter().position(Expr::is_starred_expr).unwrap_or(usize::MAX);
        for (index, target) in targets.iter().enumerate() {
            let at = self.site(target);
            let part = if index == rest {
                value.escape();
                self.make(Kind::Unknown(vec![value]), at)
            } else {
                let from_end = if index > rest { targets.len() as i64 } else { 0 };
                let key = self.make(Kind::Int(index as i64 - from_end), at);
                let parts = value.options().map(|option| self.item(option, key, at));
                self.join(parts, at)
            };
            self.assign(target, part, site);
        }
    }

    fn augment(&mut self, assign: &'a StmtAugAssign) {
        let (left, right) = (self.eval(&assign.target), self.eval(&assign.value));
        let (site, right_site) = (self.site(assign), self.site(&*assign.value));
        let result = match (left.kind(), assign.op) {
            (Kind::List(list), Operator::Add) if !list.is_tuple => {
                self.extend(list, right, right_site, self.is_sure_for(left));
                left
            }
            (Kind::Dict(dict), Operator::BitOr) => {
                self.merge(dict, right, self.is_sure_for(left));
                left
            }
            _ => {
                left.open();
                self.binary(
                    (left, self.site(&*assign.target)),
                    assign.op,
                    (right, right_site),
                    site,
                )
            }
        };
        self.emit(EventKind::Binary { left, op: assign.op, right, result }, site);
        self.assign(&assign.target, result, right_site);
    }

    fn delete(&mut self, target: &'a Expr) {
        if let Expr::Subscript(item) = target {
            let (owner, key) = (self.eval(&item.value), self.eval(&item.slice));
            self.remove(owner, key.str());
        }
    }
}

/// The part of a statement before its first block, or all of a simple one.
fn header(stmt: &Stmt) -> TextRange {
    let body = crate::syntax::first_block(stmt);
    // The body's first line is not the header's, so this stops at the end of the line before.
    match (body.first(), stmt) {
        (None, _) => stmt.range(),
        (_, Stmt::FunctionDef(it)) => {
            TextRange::new(stmt.start(), it.parameters.end().max(stmt.start()))
        }
        _ => TextRange::empty(stmt.start()),
    }
}
