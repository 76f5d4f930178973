//! Branches and loops.

use itertools::Itertools;
use ruff_python_ast::{ExceptHandler, Expr, Stmt, StmtFor, StmtIf, StmtTry, StmtWhile, StmtWith};

use super::expression::MAX_NESTING;
use super::statement::End;
use super::{Frame, MAX_OPTIONS};
use crate::flow::effects::Effects;
use crate::flow::scope::Binding;
use crate::flow::value::Key;
use crate::flow::{EventKind, Handler, Kind, Site, StepKind, Trail, Value};

/// The way into a branch and what it bound, if execution got to its end.
type Outcome<'a> = Option<(Trail<'a>, Vec<(&'a str, Binding<'a>)>)>;

impl<'a> Frame<'a, '_> {
    pub(super) fn test(&mut self, test: &'a Expr) -> Value<'a> {
        let site = self.site(test);
        let (value, truth) = match test {
            Expr::BoolOp(it) if self.nesting < MAX_NESTING => {
                self.nesting += 1;
                let outcome = self.short_circuit(it.op, &it.values, site);
                self.nesting -= 1;
                outcome
            }
            _ => (self.eval(test), None),
        };
        self.emit(EventKind::Test(value), site);
        truth.map_or(value, |truth| self.make(Kind::Bool(truth), site))
    }

    pub(super) fn if_statement(&mut self, stmt: &'a StmtIf) -> End {
        let clauses = stmt.elif_else_clauses.iter().map(|it| (it.test.as_ref(), &it.body[..]));
        let (site, outer, exits) = (self.site(stmt), self.trail, self.exits);
        let (mut outcomes, mut failed) = (Vec::new(), Vec::new());
        let mut untrue: Vec<&'a Expr> = Vec::new();
        for (written, body) in [(Some(&*stmt.test), &stmt.body[..])]
            .into_iter()
            .chain(clauses)
            .chain([(None, &[][..])])
        {
            let test = written.map(|test| self.test(test));
            let run = |frame: &mut Self| {
                untrue.iter().for_each(|test| frame.narrow(test, false));
                written.iter().for_each(|test| frame.narrow(test, true));
                frame.block(body)
            };
            match test.map(|test| (test, test.truth())) {
                Some((_, Some(false))) => {}
                Some((test, None)) => {
                    let taken = StepKind::If { test, holds: true };
                    outcomes.push(self.within(taken, site, |frame| frame.branch(run)));
                    untrue.extend(written);
                    self.enter(StepKind::If { test, holds: false }, site);
                    failed.push(test);
                }
                _ if outcomes.is_empty() => return self.block(body),
                _ => {
                    outcomes.push(self.branch(run));
                    break;
                }
            }
        }
        self.trail = outer;
        let is_plain = outcomes.len() == 2 && outcomes[0].is_some() && outcomes[1].is_none();
        let mut is_loose = false;
        for (test, outcome) in failed.iter().zip(&outcomes) {
            if outcome.is_none() || is_plain {
                self.enter(StepKind::Guard { test: *test, holds: is_plain }, site);
                // An earlier branch that goes on has gone round this test.
                if is_loose {
                    self.trail.0.conditions.get_or_init(Vec::new);
                }
            }
            is_loose |= outcome.is_some();
        }
        if self.exits > exits && self.trail == outer {
            self.enter(StepKind::Guard { test: self.unknown(site), holds: true }, site);
        }
        self.meet(outcomes, true, site)
    }

    /// Does some work and undoes what it bound.
    pub(super) fn branch(&mut self, work: impl FnOnce(&mut Self) -> End) -> Outcome<'a> {
        let (mark, trail) = (self.scope.mark(), self.trail);
        let end = work(self);
        self.trail = trail;
        let bound = self.scope.rewind(mark, self.flow.tick());
        (end == End::Reached).then_some((trail, bound))
    }

    /// Goes on after branches, of which one was taken.
    pub(super) fn meet(
        &mut self,
        outcomes: Vec<Outcome<'a>>,
        is_branch: bool,
        site: Site<'a>,
    ) -> End {
        let outcomes = outcomes.into_iter().flatten().collect_vec();
        for name in outcomes.iter().flat_map(|it| &it.1).map(|(name, _)| *name).sorted().dedup() {
            let bound = |(trail, outcome): &(Trail<'a>, Vec<(&str, Binding<'a>)>)| {
                let index = outcome.binary_search_by_key(&name, |(name, _)| name).ok();
                Some((*trail, index.map(|it| outcome[it].1).or_else(|| self.scope.current(name))?))
            };
            let binding = match outcomes.iter().filter_map(bound).collect_vec()[..] {
                [(_, only)] => only,
                ref several => {
                    let values =
                        several.iter().map(|(trail, it)| (*trail, self.force(*it))).collect();
                    Binding::Value(self.choice(values, is_branch, site))
                }
            };
            self.scope.bind(name, binding, self.flow.tick());
        }
        if outcomes.is_empty() { End::Left } else { End::Reached }
    }

    /// Lets each name be anything that it has been since `time`.
    fn blur(&self, names: &[&'a str], time: u32, site: Site<'a>) {
        for name in names.iter().sorted().dedup() {
            let held = self.scope.since(name, time, 2 * MAX_OPTIONS);
            if held.len() > 1 || self.scope.current(name).is_none() && !held.is_empty() {
                let lost = (held.len() == 2 * MAX_OPTIONS).then(|| self.unknown(site));
                let value = self.join(held.iter().map(|it| self.force(*it)).chain(lost), site);
                self.scope.bind(name, Binding::Value(value), self.flow.tick());
            }
        }
    }

    pub(super) fn for_loop(&mut self, stmt: &'a StmtFor) -> End {
        let (over, site) = (self.eval(&stmt.iter), self.site(&*stmt.iter));
        self.emit(EventKind::Iterate { value: over, is_async: stmt.is_async }, site);
        let over = self.iterable(over, site);
        let effects = Effects::of(&stmt.body);
        let items = self.unrolled(over).or_else(|| self.counted(over, stmt));
        if let Some(items) = items.filter(|_| !effects.has_break) {
            for item in items {
                self.assign(&stmt.target, item, site);
                if self.round(&stmt.body, &effects.assigned, site) == End::Left {
                    return End::Left;
                }
            }
            return self.block(&stmt.orelse);
        }
        self.repeat(&effects, Some(over), self.site(stmt), |frame| {
            let item = frame.element(over, frame.site(&*stmt.target));
            frame.assign(&stmt.target, item, site);
            frame.block(&stmt.body);
        });
        self.maybe(&stmt.orelse, self.site(stmt));
        End::Reached
    }

    /// Runs a loop's body for one known item.
    fn round(&mut self, body: &'a [Stmt], assigned: &[&'a str], site: Site<'a>) -> End {
        let (outer, trail, time) = (self.skips.replace(0), self.trail, self.flow.tick());
        let end = self.block(body);
        if std::mem::replace(&mut self.skips, outer) == Some(0) {
            return end;
        }
        self.trail = trail;
        self.blur(assigned, time, site);
        End::Reached
    }

    pub(super) fn while_loop(&mut self, stmt: &'a StmtWhile) {
        let site = self.site(stmt);
        self.repeat(&Effects::of(&stmt.body), None, site, |frame| {
            let test = frame.test(&stmt.test);
            frame.enter(StepKind::Guard { test, holds: true }, site);
            frame.block(&stmt.body);
        });
        self.maybe(&stmt.orelse, site);
    }

    fn maybe(&mut self, body: &'a [Stmt], site: Site<'a>) {
        if !body.is_empty() {
            let step = StepKind::If { test: self.unknown(site), holds: true };
            let outcome = self.within(step, site, |frame| frame.branch(|it| it.block(body)));
            self.meet(vec![outcome, Some((self.trail, Vec::new()))], false, site);
        }
    }

    /// Runs a loop's body once, for any round.
    fn repeat(
        &mut self,
        effects: &Effects<'a>,
        over: Option<Value<'a>>,
        site: Site<'a>,
        body: impl FnOnce(&mut Self),
    ) {
        let receiver = self.function.and_then(|(_, receiver)| receiver);
        let held = |name: &&'a str| {
            let attribute = receiver.and_then(|it| it.remembered(Key::Attribute(name)));
            self.scope.value(name).into_iter().chain(attribute)
        };
        let filled = effects.mutated.iter().flat_map(held).collect_vec();
        filled.iter().for_each(|it| it.count_filler(1));
        let mut unset = Vec::new();
        for name in &effects.assigned {
            let Some(old) = self.scope.value(name) else { continue };
            let is_changed_in_place = old.list().is_some() && effects.mutates(name);
            if !is_changed_in_place {
                let carried = self.make(Kind::Unknown(vec![old]), site);
                self.bind(
                    name,
                    if effects.mutates(name) { carried.typed(old.ty()) } else { carried },
                );
                unset.extend(old.is_none().then_some((*name, old, carried)));
            }
        }
        let (mark, time) = (self.scope.mark(), self.flow.tick());
        let skips = self.skips.take();
        self.within(StepKind::Loop(over), site, body);
        self.skips = skips;
        filled.iter().for_each(|it| it.count_filler(-1));
        self.blur(&[self.scope.bound_since(mark), effects.assigned.clone()].concat(), time, site);
        // What was `None` before the loop is afterwards `None` or what the loop assigned.
        for (name, none, carried) in unset {
            let options = self.scope.value(name).into_iter().flat_map(Value::options);
            self.bind(
                name,
                self.join(options.map(|it| if it == carried { none } else { it }), site),
            );
        }
    }

    pub(super) fn try_statement(&mut self, stmt: &'a StmtTry) -> End {
        let (site, exits) = (self.site(stmt), self.exits);
        let clauses =
            stmt.handlers.iter().map(|ExceptHandler::ExceptHandler(node)| node).collect_vec();
        let handlers = clauses.iter().map(|node| {
            let types = node.type_.as_deref().map(|it| self.eval(it));
            Handler {
                types: types.map(|it| it.items().unwrap_or(vec![it])).unwrap_or_default(),
                node,
            }
        });
        let step = StepKind::Try(handlers.collect());
        let (mut bound, time) = (Vec::new(), self.flow.tick());
        let mut outcomes = vec![self.branch(|frame| {
            let mark = frame.scope.mark();
            let end = frame.within(step, site, |frame| frame.block(&stmt.body));
            bound = frame.scope.bound_since(mark);
            if end == End::Reached { frame.block(&stmt.orelse) } else { End::Left }
        })];
        // A lone statement that failed has bound nothing.
        bound.retain(|_| stmt.body.len() > 1);
        for clause in clauses {
            outcomes.push(self.branch(|frame| {
                frame.enter(StepKind::Except, frame.site(clause));
                frame.blur(&bound, time, site);
                if let Some(name) = &clause.name {
                    frame.bind(name, frame.unknown(frame.site(name)));
                }
                frame.block(&clause.body)
            }));
        }
        let end = self.meet(outcomes, false, site);
        if self.exits > exits {
            self.enter(StepKind::Guard { test: self.unknown(site), holds: true }, site);
        }
        if end == End::Left {
            self.blur(&bound, time, site);
        }
        if self.block(&stmt.finalbody) == End::Left { End::Left } else { end }
    }

    pub(super) fn with_statement(&mut self, stmt: &'a StmtWith) -> End {
        for item in &stmt.items {
            let (manager, site) = (self.eval(&item.context_expr), self.site(&item.context_expr));
            if let Some(target) = &item.optional_vars {
                let entered = self.entered(manager, stmt.is_async, site);
                self.assign(target, entered, site);
            }
        }
        self.block(&stmt.body)
    }
}
