//! What a test that was passed or failed says, so that two branches on one setting can be related.

use ruff_python_ast::{BoolOp, CmpOp};

use super::value::Key;
use super::{Call, Kind, Step, StepKind, Ty, Value};
use crate::syntax::is_listed;

/// How deep two computed values are compared, and a test is taken apart.
const MAX_DEPTH: usize = 6;

/// How many steps of a trail are looked at, the innermost first. A trail grows with each guard.
const MAX_STEPS: usize = 24;

/// How many parts of one test are kept. Flags that are made of flags multiply them.
const MAX_CONDITIONS: usize = 16;

/// A test against a longer list is compared only as a whole.
const MAX_CONSTANTS: usize = 12;

/// Calls that give the same answer each time.
const STEADY_METHODS: &str = "casefold endswith lower startswith strip upper";
const STEADY_FUNCTIONS: &str = "builtins.bool builtins.isinstance builtins.str os.environ.get \
    os.getenv";

/// That the subject is one of the constants, or with none that it is true. Or the opposite.
pub(super) struct Condition<'a> {
    subject: Value<'a>,
    among: Option<Vec<Value<'a>>>,
    holds: bool,
}

impl<'a> Condition<'a> {
    /// All that follows from the tests on these steps.
    pub fn along(steps: impl Iterator<Item = &'a Step<'a>>) -> impl Iterator<Item = &'a Self> {
        steps.take(MAX_STEPS).flat_map(|step| {
            step.conditions.get_or_init(|| {
                let mut found = Vec::new();
                if let StepKind::If { test, holds } | StepKind::Guard { test, holds } = step.kind {
                    Self::collect(test, holds, MAX_DEPTH, &mut found);
                }
                found
            })
        })
    }

    fn collect(test: Value<'a>, holds: bool, depth: usize, found: &mut Vec<Self>) {
        let has_room = found.len() < MAX_CONDITIONS;
        let Some(depth) = depth.checked_sub(1).filter(|_| has_room) else { return };
        if let Kind::Not(inner) = test.kind() {
            return Self::collect(*inner, !holds, depth, found);
        }
        let decisive = Key::Operand(if holds { BoolOp::And } else { BoolOp::Or });
        for (_, operand) in test.0.members.borrow().iter().filter(|(key, _)| *key == decisive) {
            Self::collect(*operand, holds, depth, found);
        }
        let whole = Self { subject: test, among: None, holds };
        found.push(Self::of_comparison(test, holds).unwrap_or(whole));
    }

    fn of_comparison(test: Value<'a>, holds: bool) -> Option<Self> {
        let Kind::Compare(left, op, right) = *test.kind() else { return None };
        let (subject, among) = match op {
            CmpOp::In | CmpOp::NotIn => {
                (left, right.items().filter(|it| it.len() <= MAX_CONSTANTS)?)
            }
            CmpOp::Lt | CmpOp::LtE | CmpOp::Gt | CmpOp::GtE => return None,
            _ if is_constant(right) => (left, vec![right]),
            _ => (right, vec![left]),
        };
        let holds = holds == matches!(op, CmpOp::Eq | CmpOp::Is | CmpOp::In);
        among.iter().all(|it| is_constant(*it)).then_some(Self {
            subject,
            among: Some(among),
            holds,
        })
    }

    /// Whether it cannot be so where all of these are.
    pub fn is_refuted_by(&self, known: &[&Self]) -> bool {
        let about =
            || known.iter().copied().filter(|it| is_same(it.subject, self.subject, MAX_DEPTH));
        about().any(|it| it.refutes(self)) || self.is_exhausted(about())
    }

    /// Whether it is that the subject is one of some constants, and the others deny each of them.
    fn is_exhausted<'c>(&self, others: impl Iterator<Item = &'c Self> + Clone) -> bool
    where
        'a: 'c,
    {
        let mut constants = self.among.iter().flatten();
        self.holds
            && self.among.is_some()
            && constants.all(|it| others.clone().any(|other| other.denies(*it)))
    }

    fn refutes(&self, other: &Self) -> bool {
        self.among.is_none() && other.among.is_none() && self.holds != other.holds
            || self.is_exhausted([other].into_iter())
    }

    /// Whether the subject cannot be this constant.
    fn denies(&self, constant: Value<'a>) -> bool {
        match &self.among {
            Some(among) if self.holds => among.iter().all(|it| differs(constant, *it)),
            Some(among) => among.iter().any(|it| is_same(constant, *it, 1)),
            None => constant.truth() == Some(!self.holds),
        }
    }

    /// Whether it asks how this text starts, ends or reads, and the answer is another.
    pub fn rules_out(&self, text: &str) -> bool {
        let own = |it: Value<'a>| it.str().filter(|it| it.eq_ignore_ascii_case(text));
        let truth = |test: Value<'a>| match *test.kind() {
            Kind::Compare(part, op @ (CmpOp::In | CmpOp::NotIn), whole) => {
                Some(own(whole)?.contains(part.str()?) == (op == CmpOp::In))
            }
            Kind::Call(call) => call.affix_test(own(call.receiver?)?),
            _ => None,
        };
        self.among.is_none() && self.subject.options().all(|it| truth(it) == Some(!self.holds))
    }

    /// Whether nothing can change the answer: the subject is a parameter, or a text made of one.
    pub fn is_fixed(&self) -> bool {
        let text = |it: &Value<'a>| match *it.kind() {
            Kind::Call(call) if is_steady(call) => call.receiver,
            _ => None,
        };
        let origin = std::iter::successors(Some(self.subject), text).take(MAX_DEPTH).last();
        // A list or a dictionary is true or false by what it holds at the time.
        let is_left_alone = |it: Value| !it.has_escaped() && it.0.members.borrow().is_empty();
        origin.is_some_and(|it| {
            matches!(it.kind(), Kind::Parameter(..))
                && (self.among.is_some() || it != self.subject || is_left_alone(it))
        })
    }

    /// Whether what the subject comes from is the same in each round of a loop, and none that
    /// `varies`.
    pub fn is_steady(&self, varies: impl Fn(Value<'a>) -> bool) -> bool {
        let source = |it: &Value<'a>| match *it.kind() {
            Kind::Attribute(owner, _) | Kind::Item(owner, _) => Some(owner),
            Kind::Compare(left, _, right) => Some(if is_constant(left) { right } else { left }),
            Kind::Call(call) if is_steady(call) => {
                call.receiver.or_else(|| Some(call.arguments.first()?.value))
            }
            _ => None,
        };
        let origin = std::iter::successors(Some(self.subject), source).take(MAX_DEPTH).last();
        origin.is_some_and(|it| {
            it.external().is_some() || it.str().is_some() || !it.trail().is_in_loop() && !varies(it)
        })
    }
}

impl Call<'_> {
    /// What `startswith` or `endswith` says of a text.
    pub(super) fn affix_test(&self, text: &str) -> Option<bool> {
        let has: fn(&str, &str) -> bool = match self.name {
            "startswith" => |text, part| text.starts_with(part),
            "endswith" => |text, part| text.ends_with(part),
            _ => return None,
        };
        let [given] = self.arguments[..] else { return None };
        let parts = given.value.items().unwrap_or(vec![given.value]);
        parts.iter().try_fold(false, |found, it| Some(found | has(text, it.str()?)))
    }
}

fn is_constant(value: Value) -> bool {
    matches!(value.kind(), Kind::None | Kind::Bool(_) | Kind::Int(_)) || value.str().is_some()
}

/// Of two constants. `1` equals `True`.
fn differs<'a>(a: Value<'a>, b: Value<'a>) -> bool {
    !is_same(a, b, 1)
        && !matches!(
            (a.kind(), b.kind()),
            (Kind::Int(_), Kind::Bool(_)) | (Kind::Bool(_), Kind::Int(_))
        )
}

fn is_steady(call: &Call) -> bool {
    !call.is_open()
        && match call.callee.external() {
            Some(path) => is_listed(STEADY_FUNCTIONS, path),
            None => is_listed(STEADY_METHODS, call.name),
        }
}

/// Whether two expressions have one value, which does not change between them.
fn is_same<'a>(a: Value<'a>, b: Value<'a>, depth: usize) -> bool {
    let Some(depth) = depth.checked_sub(1) else { return false };
    let same = |a: Value<'a>, b: Value<'a>| is_same(a, b, depth);
    let all_same = |a: &[Value<'a>], b: &[Value<'a>]| {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(*a, *b))
    };
    match (a.kind(), b.kind()) {
        (Kind::List(ours), Kind::List(theirs)) if ours.is_tuple && theirs.is_tuple => a
            .items()
            .zip(b.items())
            .is_some_and(|(a, b)| a.len() <= MAX_CONSTANTS && all_same(&a, &b)),
        _ if matches!(a.0.ty.get(), Ty::Many(_) | Ty::Mapping(_)) => false,
        _ if a == b => true,
        (Kind::None, Kind::None) => true,
        (Kind::Bool(a), Kind::Bool(b)) => a == b,
        (Kind::Int(a), Kind::Int(b)) => a == b,
        (Kind::Text(_), Kind::Text(_)) => a.str().is_some() && a.str() == b.str(),
        (Kind::External(a), Kind::External(b)) => a == b,
        (Kind::Attribute(a, ours), Kind::Attribute(b, theirs)) => ours == theirs && same(*a, *b),
        (Kind::Item(a, ours), Kind::Item(b, theirs)) => same(*ours, *theirs) && same(*a, *b),
        (Kind::Compare(a, ours, c), Kind::Compare(b, theirs, d)) => {
            ours == theirs && same(*a, *b) && same(*c, *d)
        }
        (Kind::Either { options: a, .. }, Kind::Either { options: b, .. }) => {
            a.len() <= 2 && all_same(a, b)
        }
        (Kind::Call(a), Kind::Call(b)) => {
            let given = |it: &Call<'a>| it.arguments.iter().map(|it| it.value).collect::<Vec<_>>();
            same(a.callee, b.callee) && is_steady(a) && all_same(&given(a), &given(b))
        }
        _ => false,
    }
}
