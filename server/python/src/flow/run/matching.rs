//! The `match` statement.

use ruff_python_ast::visitor::{Visitor, walk_pattern};
use ruff_python_ast::{CmpOp, Pattern, StmtMatch};

use super::Frame;
use super::expression::decide;
use super::statement::End;
use crate::flow::{EventKind, Kind, List, StepKind, Value};

impl<'a> Frame<'a, '_> {
    pub(super) fn match_statement(&mut self, stmt: &'a StmtMatch) -> End {
        let (subject, site) = (self.test(&stmt.subject), self.site(stmt));
        let (outer, exits, mut outcomes) = (self.trail, self.exits, Vec::new());
        let (mut is_plain, mut is_covered) = (true, false);
        for case in &stmt.cases {
            let compared = self.comparison(subject, &case.pattern);
            if compared.is_none() && !case.pattern.is_irrefutable() {
                subject.0.is_probed.set(true);
                is_plain = false;
            }
            let part = self.make(Kind::Unknown(vec![subject]), self.site(&case.pattern));
            let test = compared.unwrap_or(part);
            if test.truth() == Some(false) {
                continue;
            }
            is_plain &= case.guard.is_none();
            is_covered =
                case.guard.is_none() && (case.pattern.is_irrefutable() || test.truth().is_some());
            let run = |frame: &mut Self| {
                Captures(&mut |name| frame.bind(name, part)).visit_pattern(&case.pattern);
                frame.eval_or_none(case.guard.as_deref(), site);
                frame.block(&case.body)
            };
            if is_covered && outcomes.is_empty() {
                return run(self);
            }
            outcomes
                .push(self.within(StepKind::If { test, holds: true }, site, |it| it.branch(run)));
            if is_covered {
                break;
            }
            self.enter(StepKind::If { test, holds: false }, site);
        }
        if !is_covered {
            outcomes.push(Some((self.trail, Vec::new())));
        }
        self.trail = outer;
        if self.exits > exits {
            self.enter(StepKind::Guard { test: subject, holds: true }, site);
        }
        self.meet(outcomes, is_plain && is_covered, site)
    }

    /// The test that a pattern of plain values stands for.
    fn comparison(&mut self, left: Value<'a>, pattern: &'a Pattern) -> Option<Value<'a>> {
        let site = self.site(pattern);
        let mut value = |it: &'a Pattern| Some(self.eval(&it.as_match_value()?.value));
        let (op, right) = match pattern {
            Pattern::MatchOr(any) => {
                let values = any.patterns.iter().map(value).collect::<Option<Vec<_>>>()?;
                (CmpOp::In, self.known_list(List::tuple(), values, site))
            }
            _ => (CmpOp::Eq, value(pattern)?),
        };
        self.emit(EventKind::Compare { left, op, right }, site);
        let kind = decide(left, op, right).map_or(Kind::Compare(left, op, right), Kind::Bool);
        Some(self.make(kind, site))
    }
}

/// Visits the names that a pattern binds.
struct Captures<'f, 'a>(&'f mut dyn FnMut(&'a str));

impl<'a> Visitor<'a> for Captures<'_, 'a> {
    fn visit_pattern(&mut self, pattern: &'a Pattern) {
        let name = match pattern {
            Pattern::MatchAs(it) => &it.name,
            Pattern::MatchStar(it) => &it.name,
            Pattern::MatchMapping(it) => &it.rest,
            _ => &None,
        };
        name.iter().for_each(|name| (self.0)(name));
        walk_pattern(self, pattern);
    }
}
