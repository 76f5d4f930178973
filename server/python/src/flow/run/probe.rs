//! Calls by which code asks what kind of thing a value is.

use super::Frame;
use crate::flow::{Call, Class, Kind, Ty, Value};
use crate::syntax::{first_part, last_part};

const PROBES: &str = "callable getattr hasattr isinstance type asyncio.iscoroutine asyncio.isfuture \
    asyncio.iscoroutinefunction inspect.isasyncgen inspect.isawaitable inspect.iscoroutine \
    inspect.iscoroutinefunction inspect.isgenerator inspect.isasyncgenfunction \
    inspect.isgeneratorfunction";

/// What no class is an instance of unless it says so in its bases, or has `__getitem__`.
const CONTAINERS: &str =
    "Mapping MutableMapping Sequence bool bytes dict float int list set str tuple";

pub(super) fn is_probe(name: &str) -> bool {
    PROBES.split(' ').any(|probe| probe == name)
}

impl<'a> Frame<'a, '_> {
    /// The answer, where it is known. Otherwise the code allows for more than can be seen, and so
    /// the value's type no longer counts.
    pub(super) fn probe(&self, call: &'a Call<'a>) -> Option<Value<'a>> {
        let argument = |at| call.positional().nth(at).map(|it| it.value.identity());
        let subject = argument(0)?;
        let answer = match call.name {
            "isinstance" => argument(1).and_then(|classes| is_instance(subject, classes)),
            "hasattr" | "getattr" => argument(1).and_then(|name| has_member(subject, name.str()?)),
            "iscoroutinefunction" => {
                subject.function().map(|it| it.is_async() && !it.is_generator())
            }
            "isawaitable" | "iscoroutine" => {
                matches!(subject.kind(), Kind::Coroutine(..)).then_some(true)
            }
            "isasyncgenfunction" => subject.function().map(|it| it.is_async() && it.is_generator()),
            "isgeneratorfunction" => {
                subject.function().map(|it| !it.is_async() && it.is_generator())
            }
            _ => None,
        };
        if answer.is_none() || subject.call().is_none() {
            subject.options().chain([subject]).for_each(|it| it.0.is_probed.set(true));
        }
        // What is asked of one item, the code takes to hold for its list.
        if let (None, Kind::Item(list, _)) = (answer, subject.kind())
            && (list.list().is_some() || matches!(list.ty(), Ty::Many(_)))
        {
            list.identity().0.is_probed.set(true);
        }
        Some(self.make(Kind::Bool(answer.filter(|_| call.name != "getattr")?), call.site))
    }
}

fn has_member(value: Value, name: &str) -> Option<bool> {
    let class = value.ty().class().filter(|_| value.is_exact())?;
    class.member(name).map(|_| true)
}

/// What `isinstance` says of a literal, a function or an object that was just built.
pub(super) fn is_instance<'a>(value: Value<'a>, classes: Value<'a>) -> Option<bool> {
    let is_container = |path: &str| CONTAINERS.split(' ').any(|it| it == last_part(path));
    let literal = match value.kind() {
        Kind::Text(_) => Some("builtins.str"),
        Kind::Dict(_) => Some("builtins.dict"),
        Kind::None | Kind::Function(_) | Kind::Method(..) => Some(""),
        _ => None,
    };
    let built = match value.kind() {
        Kind::Call(call) if let Kind::LibraryClass(class) = call.callee.kind() => Some(class),
        _ => None,
    };
    let is_one = |class: Value<'a>| match (class.kind(), literal) {
        (Kind::Class(wanted), _) if let Kind::Instance(own, Some(_)) = value.kind() => {
            let is_heir = own.lineage().any(|it| it.site == wanted.site);
            let is_named = |base: Value| {
                base.external().is_some() || matches!(base.kind(), Kind::LibraryClass(_))
            };
            let is_sure = own.foreign_bases().all(is_named) && !is_abstract(wanted);
            (is_heir || is_sure).then_some(is_heir)
        }
        // A text may stand for an enumeration's member, and a dictionary for a Pydantic model.
        (Kind::Class(wanted), _) if value.list().is_some() => {
            (!is_abstract(wanted)).then_some(false)
        }
        (Kind::External(path), Some(actual)) if path == actual => Some(true),
        (Kind::External(path), Some(_)) => {
            (first_part(path) == "builtins" && path != "builtins.object").then_some(false)
        }
        (Kind::LibraryClass(_), Some(_)) => Some(false),
        (Kind::External(path), None) => {
            let own = built.filter(|it| it.has_known_ancestry() && is_container(path))?;
            own.member("__getitem__").is_none().then_some(false)
        }
        (Kind::LibraryClass(wanted), None) => {
            let is_heir = built?.lineage().any(|it| std::sync::Arc::ptr_eq(it, wanted));
            let is_sure = built?.has_known_ancestry() && !wanted.has_foreign_base("Protocol");
            (is_heir || is_sure).then_some(is_heir)
        }
        _ => None,
    };
    let classes = classes.items().unwrap_or_else(|| classes.union_members());
    classes.into_iter().try_fold(false, |found, class| Some(found | is_one(class)?))
}

/// Whether it may have instances that do not inherit from it.
fn is_abstract<'a>(class: &'a Class<'a>) -> bool {
    ["ABC", "Protocol"].iter().any(|it| class.has_foreign_base(it))
}
