//! What names and loops tell of whom a call serves.

use selfheal_python::ast::ParameterWithDefault;
use selfheal_python::flow::{Call, Field, Flow, Function, Kind, StepKind, Ty, Value};
use selfheal_python::syntax::is_listed;

use crate::testing::is_test_file;

const PEOPLE: &str = "account applicant author buyer caller candidate channel chat client \
    conversation conv customer driver employee guest learner member owner passenger patient patron \
    person phone player reader resident rider room sender session shopper student subscriber \
    tenant thread traveller traveler user username visitor";

const MATTERS: &str = "booking case claim game order project reservation ticket";

const TALK: &str =
    "chat chatbot conversation converse dialogue repl reply respond say send talk turn turns";

const TRIALS: &str = "bench benchmark test";

/// The words of a name in any of the usual cases.
pub fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (letter, previous) in name.chars().zip(" ".chars().chain(name.chars())) {
        if letter.is_uppercase() && previous.is_lowercase() {
            spaced.push('_');
        }
        spaced.extend(letter.to_lowercase());
    }
    spaced
        .split(|it: char| !it.is_alphanumeric())
        .filter(|it| !it.is_empty())
        .map(Into::into)
        .collect()
}

/// Whether a name has one of the words of a list that spaces separate.
pub fn has_word(name: &str, list: &str) -> bool {
    words(name).iter().any(|word| is_listed(list, word))
}

/// Whether a name is like `user_id`, `customer` or `session_key`.
pub fn is_identity(name: &str) -> bool {
    let is_person = |word: &str| is_listed(PEOPLE, word);
    match &words(name)[..] {
        // Alone, these are more often a connection or an object than a name.
        [only] => {
            is_person(only)
                && !matches!(
                    &**only,
                    "client" | "session" | "chat" | "conversation" | "reader" | "driver" | "thread"
                )
        }
        [.., who, what] => {
            is_person(who) && matches!(&**what, "id" | "key" | "number" | "no" | "email")
        }
        [] => false,
    }
}

/// The parameter that says whose message a function handles.
pub fn identity_parameter<'a>(function: &Function<'a>) -> Option<&'a str> {
    let parameters = function.parameters()?.iter_non_variadic_params();
    let is_plain = |it: &&ParameterWithDefault| {
        let annotation = it.annotation().map(|it| function.site.at(it).text());
        annotation
            .is_none_or(|it| it.starts_with("str") || it.starts_with("int") || it.ends_with("UUID"))
    };
    let names =
        parameters.filter(is_plain).map(|it| it.name().as_str()).filter(|it| is_identity(it));
    names.min_by_key(|name| {
        !["thread", "conv", "session", "chat"].iter().any(|it| name.contains(it))
    })
}

/// The code for whom or what a function is about, which may be a field of its parameter.
pub fn subject<'a>(flow: &'a Flow<'a>, function: &'a Function<'a>) -> Option<String> {
    let is_matter = |name: &str| matches!(&words(name)[..], [.., what, kind] if has_word(what, MATTERS) && has_word(kind, "id key no number ref"));
    let named = |value: &Value<'a>| {
        let Kind::Parameter(name, _) = *value.kind() else { return None };
        match value.ty() {
            Ty::Project(class) if !class.has_foreign_base("TypedDict") => {
                let is_plain =
                    |it: &&Field<'a>| matches!(flow.annotated_type(it.annotation), Ty::Builtin(_));
                Some(format!(
                    "{name}.{}",
                    class.all_fields().filter(is_plain).find(|it| is_identity(it.name))?.name
                ))
            }
            _ => is_matter(name).then(|| name.to_owned()),
        }
    };
    identity_parameter(function)
        .map(Into::into)
        .or_else(|| flow.run_method(function)?.parameters.iter().find_map(named))
}

/// Whether a call seems to be one turn of a conversation, and not a one-off run.
pub fn is_turn(call: &Call) -> bool {
    let talks = |name: &str| has_word(name, TALK);
    let is_typed =
        |it: Value| it.call().is_some_and(|it| it.callee.external() == Some("builtins.input"));
    let in_function = |it: &Function| {
        identity_parameter(it).is_some()
            || talks(it.name())
            || it.class().is_some_and(|it| talks(it.name()))
    };
    let in_loop = call.trail.steps().any(|step| match step.kind {
        StepKind::Loop(Some(over)) => {
            matches!(over.kind(), Kind::Parameter(name, _) if talks(name))
        }
        _ => false,
    });
    !is_test(call)
        && (in_loop
            || call.trail.functions().any(in_function)
            || call.trail.is_in_loop()
                && call.arguments.first().is_some_and(|it| it.value.depends_on(is_typed)))
}

/// Whether the class or function round a call, with its prompts and comments, tells of a memory.
pub fn speaks_of_history(call: &Call) -> bool {
    let outermost =
        call.site.statements().first().map(|it| call.site.at(*it).text().to_lowercase());
    let clues = ["conversation", "follow-up", "remember", "history", "earlier"];
    outermost.is_some_and(|text| clues.iter().any(|it| text.contains(it)))
}

pub fn is_test(call: &Call) -> bool {
    is_test_file(call.site.file) || call.trail.functions().any(|it| has_word(it.name(), TRIALS))
}

/// The call that makes a value differ each time that it is computed.
pub fn fresh_source(value: Value<'_>) -> Option<&Call<'_>> {
    let mut found = None;
    let is_fresh = |path: &str| {
        matches!(
            path,
            "uuid.uuid4"
                | "uuid.uuid1"
                | "uuid.uuid7"
                | "os.urandom"
                | "time.time"
                | "time.time_ns"
                | "datetime.datetime.now"
        ) || path.starts_with("secrets.")
            || path.starts_with("random.")
    };
    let mut is_choice = false;
    value.depends_on(|part| {
        is_choice |= matches!(part.kind(), Kind::Either { .. } | Kind::Item(..))
            || part
                .call()
                .is_some_and(|it| matches!(it.name, "setdefault" | "get" | "strftime" | "date"));
        found = found.or(part.call().filter(|it| it.callee.external().is_some_and(is_fresh)));
        false
    });
    found.filter(|_| !is_choice)
}
