//! Evaluates expressions.

use ruff_python_ast::{
    BoolOp, CmpOp, Expr, ExprCompare, ExprIf, ExprSubscript, Number, Operator, UnaryOp,
};

use super::Frame;
use crate::flow::value::Key;
use crate::flow::{Dict, EventKind, Kind, List, Site, StepKind, Ty, Value};
use crate::library::Builtin;

/// Expressions nested deeper than this are unknown.
pub(super) const MAX_NESTING: usize = 200;

/// A value, and the expression that gave it here.
pub(super) type Operand<'a> = (Value<'a>, Site<'a>);

impl<'a> Frame<'a, '_> {
    pub(super) fn eval(&mut self, expr: &'a Expr) -> Value<'a> {
        if self.nesting == MAX_NESTING {
            return self.unknown(self.site(expr));
        }
        self.nesting += 1;
        let value = self.evaluate(expr, self.site(expr));
        self.nesting -= 1;
        self.mention(expr, value);
        value
    }

    pub(super) fn operand(&mut self, expr: &'a Expr) -> Operand<'a> {
        (self.eval(expr), self.site(expr))
    }

    pub(super) fn eval_or_none(&mut self, expr: Option<&'a Expr>, site: Site<'a>) -> Value<'a> {
        match expr {
            Some(expr) => self.eval(expr),
            None => self.make(Kind::None, site),
        }
    }

    fn evaluate(&mut self, expr: &'a Expr, site: Site<'a>) -> Value<'a> {
        let kind = match expr {
            Expr::Name(name) => {
                let is_shared = || self.scope.current(&name.id).is_none();
                return self.as_seen_here(self.read(&name.id, site), is_shared);
            }
            Expr::Call(call) => return self.call(call),
            Expr::Attribute(attribute) => {
                let (owner, name) =
                    (self.eval(&attribute.value).present(), attribute.attr.as_str());
                self.emit(EventKind::Attribute { owner, name }, site);
                let value = self.attribute(owner, name, site);
                return self.as_seen_here(value, || self.is_long_lived(owner));
            }
            Expr::Subscript(item) => return self.subscript(item, site),
            Expr::StringLiteral(literal) => return self.string(literal),
            Expr::FString(literal) => return self.f_string(literal),
            Expr::NoneLiteral(_) => Kind::None,
            Expr::BooleanLiteral(literal) => Kind::Bool(literal.value),
            Expr::NumberLiteral(literal) => match &literal.value {
                Number::Int(int) => int.as_i64().map_or(Kind::Unknown(Vec::new()), Kind::Int),
                Number::Float(float) => Kind::Float(*float),
                Number::Complex { .. } => Kind::Unknown(Vec::new()),
            },
            Expr::List(list) => return self.list_of(&list.elts, List::default(), site),
            Expr::Set(set) => return self.list_of(&set.elts, List::default(), site),
            Expr::Tuple(tuple) => return self.list_of(&tuple.elts, List::tuple(), site),
            Expr::Dict(dict) => return self.dict_of(dict),
            Expr::ListComp(it) => return self.comprehension(&it.generators, None, &it.elt, site),
            Expr::SetComp(it) => return self.comprehension(&it.generators, None, &it.elt, site),
            Expr::Generator(it) => return self.comprehension(&it.generators, None, &it.elt, site),
            Expr::DictComp(it) if it.key.is_some() => {
                return self.comprehension(&it.generators, it.key.as_deref(), &it.value, site);
            }
            Expr::Lambda(lambda) => return self.define_lambda(lambda),
            Expr::Named(named) => {
                let (value, at) = self.operand(&named.value);
                self.assign(&named.target, value, at);
                return value;
            }
            Expr::BinOp(it) => {
                let (left, right) = (self.operand(&it.left), self.operand(&it.right));
                let result = self.binary(left, it.op, right, site);
                self.emit(
                    EventKind::Binary { left: left.0, op: it.op, right: right.0, result },
                    site,
                );
                return result;
            }
            Expr::BoolOp(it) => return self.short_circuit(it.op, &it.values, site).0,
            Expr::If(choice) => return self.choose(choice, site),
            Expr::Compare(comparison) => return self.compare(comparison, site),
            Expr::UnaryOp(it) if it.op == UnaryOp::Not => {
                let operand = self.test(&it.operand);
                operand.truth().map_or(Kind::Not(operand), |truth| Kind::Bool(!truth))
            }
            Expr::UnaryOp(it) => {
                let operand = self.eval(&it.operand);
                let negated =
                    operand.int().filter(|_| it.op == UnaryOp::USub).and_then(i64::checked_neg);
                negated.map_or_else(|| Kind::Unknown(vec![operand]), Kind::Int)
            }
            Expr::Await(it) => {
                let (value, at) = self.operand(&it.value);
                self.emit(EventKind::Await(value), at);
                return self.awaited(value, site);
            }
            Expr::Yield(it) => {
                let value = self.eval_or_none(it.value.as_deref(), site);
                self.emit(
                    EventKind::Yield(value),
                    it.value.as_deref().map_or(site, |it| site.at(it)),
                );
                self.yielded.push(value);
                Kind::Unknown(Vec::new())
            }
            Expr::YieldFrom(it) => {
                let (value, at) = self.operand(&it.value);
                self.emit(EventKind::Iterate { value, is_async: false }, at);
                self.yielded.push(self.element(value, at));
                Kind::Unknown(Vec::new())
            }
            Expr::Starred(it) => Kind::Unknown(vec![self.eval(&it.value)]),
            _ => Kind::Unknown(Vec::new()),
        };
        self.make(kind, site)
    }

    fn subscript(&mut self, item: &'a ExprSubscript, site: Site<'a>) -> Value<'a> {
        let owner = self.eval(&item.value).present();
        let Expr::Slice(slice) = &*item.slice else {
            let key = self.key(owner, &item.slice);
            self.emit(EventKind::Item { owner, key }, site);
            let given = Some((key, self.site(&*item.slice)));
            let value = self
                .special(owner, "__getitem__", given, site)
                .unwrap_or_else(|| self.item(owner, key, site));
            return self.as_seen_here(value, || self.is_long_lived(owner));
        };
        let lower = self.eval_or_none(slice.lower.as_deref(), site);
        let upper = self.eval_or_none(slice.upper.as_deref(), site);
        // With a step, the bounds no longer say which items it has.
        let lower = if slice.step.is_some() { self.unknown(site) } else { lower };
        let key = self.make(Kind::Unknown(vec![lower, upper]), self.site(slice));
        self.emit(EventKind::Item { owner, key }, site);
        let ty = Some(owner.ty()).filter(|ty| ty.is_str() || matches!(ty, Ty::Many(_)));
        self.make(Kind::Slice(owner, lower, upper), site).typed(ty.unwrap_or_default())
    }

    pub(super) fn binary(
        &mut self,
        left: Operand<'a>,
        op: Operator,
        right: Operand<'a>,
        site: Site<'a>,
    ) -> Value<'a> {
        let (a, b) = (left.0, right.0);
        let is_mapping = |it: Value<'a>| matches!(it.ty(), Ty::Mapping(_)) || it.dict().is_some();
        let is_list = |it: Value<'a>| it.list().is_some_and(|list| !list.is_tuple);
        let arithmetic = a.int().zip(b.int()).and_then(|(a, b)| match op {
            Operator::Add => a.checked_add(b),
            Operator::Sub => a.checked_sub(b),
            Operator::Mult => a.checked_mul(b),
            Operator::FloorDiv => a.checked_div_euclid(b).filter(|_| b > 0),
            _ => None,
        });
        // A library's object may give `+` its own meaning, even with a string or a list.
        let is_plain = a.ty().class().is_none() && b.ty().class().is_none();
        match op {
            _ if let Some(int) = arithmetic => self.make(Kind::Int(int), site),
            Operator::Add if is_plain && (a.ty().is_str() || b.pieces().is_some()) => {
                self.concatenate(&[left, right], site)
            }
            Operator::Mult if a.str().is_some_and(|it| !it.contains(['{', '}'])) => {
                let count = b.int().and_then(|it| u8::try_from(it).ok());
                match a.str().filter(|it| it.len() <= 4).zip(count) {
                    Some((text, count)) => self.computed(&text.repeat(count.into()), site),
                    None => self.make(Kind::Binary(a, op, b), site),
                }
            }
            Operator::Add if is_plain && (is_list(a) || is_list(b)) => {
                let list = List::default();
                [left, right].into_iter().for_each(|(part, at)| self.extend(&list, part, at, true));
                self.make(Kind::List(list.into()), site)
            }
            Operator::BitOr if is_mapping(a) && is_mapping(b) => {
                let dict = Dict::default();
                [a, b].into_iter().for_each(|part| self.merge(&dict, part, true));
                self.make(Kind::Dict(dict.into()), site)
            }
            Operator::Mod if a.ty().is_str() => {
                for value in
                    b.items().unwrap_or(vec![b]).into_iter().filter(|it| it.dict().is_none())
                {
                    self.emit(EventKind::Format(value), right.1);
                }
                self.interpolate(a, right, site)
                    .unwrap_or_else(|| self.make(Kind::Binary(a, op, b), site).typed(Ty::STR))
            }
            _ => {
                let (a, b) = (self.frozen(a), self.frozen(b));
                let ty = self
                    .operator_type(a, op.dunder())
                    .or_else(|| self.operator_type(b, op.reflected_dunder()));
                if ty.is_some() {
                    [a, b].into_iter().for_each(|operand| self.hand_to_library(operand));
                }
                self.make(Kind::Binary(a, op, b), site).typed(ty.unwrap_or_default())
            }
        }
    }

    fn operator_type(&self, operand: Value<'a>, method: &str) -> Option<Ty<'a>> {
        let method = operand.ty().class()?.method(method)?;
        Some(self.library_result(&method, operand.ty()))
    }

    /// The value, and its truth where the last operand that runs settles that, as in `x and False`.
    pub(super) fn short_circuit(
        &mut self,
        op: BoolOp,
        operands: &'a [Expr],
        site: Site<'a>,
    ) -> (Value<'a>, Option<bool>) {
        let (outer, goes_on) = (self.trail, op == BoolOp::And);
        let (mut results, mut tested) = (Vec::new(), Vec::new());
        for (index, operand) in operands.iter().enumerate() {
            let is_last = index + 1 == operands.len();
            let value = if is_last { self.eval(operand) } else { self.test(operand) };
            tested.push((Key::Operand(op), value));
            match value.truth() {
                Some(truth) if truth == goes_on && !is_last => {}
                None if !is_last => {
                    results.push(if goes_on { value } else { value.present() });
                    self.enter(StepKind::If { test: value, holds: goes_on }, site);
                }
                _ => {
                    results.push(value);
                    break;
                }
            }
        }
        self.trail = outer;
        let truth = results.last().and_then(|it| it.truth()).filter(|it| *it != goes_on);
        let value = self.join(results, site);
        if value.site() == site {
            value.0.members.borrow_mut().extend(tested);
        }
        (value, truth)
    }

    fn choose(&mut self, choice: &'a ExprIf, site: Site<'a>) -> Value<'a> {
        let test = self.test(&choice.test);
        if let Some(truth) = test.truth() {
            return self.eval(if truth { &choice.body } else { &choice.orelse });
        }
        let sides = [(true, &*choice.body), (false, &*choice.orelse)];
        let side = |(holds, expr)| {
            let mark = self.scope.mark();
            self.narrow(&choice.test, holds);
            let is_narrowed = self.scope.mark() > mark;
            let step = StepKind::If { test, holds };
            let value = self.within(step, site, |it| (it.trail, it.eval(expr)));
            if is_narrowed {
                self.scope.rewind(mark, self.flow.tick());
            }
            value
        };
        let values = sides.into_iter().map(side).collect();
        self.choice(values, true, site)
    }

    /// A test on a caller's text is decided. One on a constant is not: that is a setting, whose
    /// other branches are worth checking too.
    pub(super) fn is_parameter(&self, expr: &Expr) -> bool {
        let parameters = self.function.and_then(|(it, _)| it.parameters());
        expr.as_name_expr().zip(parameters).is_some_and(|(name, all)| all.includes(&name.id))
    }

    fn compare(&mut self, comparison: &'a ExprCompare, site: Site<'a>) -> Value<'a> {
        let mut left = self.eval(&comparison.left);
        let mut results = Vec::new();
        for (op, right) in comparison.ops.iter().copied().zip(&comparison.comparators) {
            let is_given = matches!(op, CmpOp::In | CmpOp::NotIn) && self.is_parameter(right);
            let right = self.eval(right);
            self.emit(EventKind::Compare { left, op, right }, site);
            let within = || {
                is_given.then_some(())?;
                Some(right.str()?.contains(left.str()?) == (op == CmpOp::In))
            };
            let truth = decide(left, op, right).or_else(within);
            let kind = truth.map_or(Kind::Compare(left, op, right), Kind::Bool);
            results.push(self.make(kind, site));
            left = right;
        }
        match results[..] {
            [only] => only,
            _ => self.make(Kind::Unknown(results), site).typed(Ty::Builtin(Builtin::Bool)),
        }
    }
}

pub(super) fn decide<'a>(left: Value<'a>, op: CmpOp, right: Value<'a>) -> Option<bool> {
    let equal = |a: Value<'a>, b: Value<'a>| match (a.kind(), b.kind()) {
        (Kind::Int(a), Kind::Int(b)) => Some(a == b),
        (Kind::Bool(a), Kind::Bool(b)) => Some(a == b),
        (Kind::None, Kind::None) => Some(true),
        (_, Kind::None) if a.is_exact() || a.function().is_some() => Some(false),
        _ => Some(a.text()? == b.text()?),
    };
    let contains = || match right.dict() {
        Some(dict) if dict.lacks(left.str()?) => Some(false),
        Some(dict) => dict.get(left.str()?)?.is_certain.then_some(true),
        None => {
            right.items()?.into_iter().try_fold(false, |found, it| Some(found | equal(left, it)?))
        }
    };
    match op {
        CmpOp::Eq | CmpOp::Is => equal(left, right),
        CmpOp::NotEq | CmpOp::IsNot => equal(left, right).map(|it| !it),
        CmpOp::In => contains(),
        CmpOp::NotIn => contains().map(|it| !it),
        _ => None,
    }
}
