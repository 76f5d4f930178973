//! Arguments of a kind that their parameter cannot take.

use itertools::Itertools;
use selfheal_python::ast::Expr;
use selfheal_python::flow::{Argument, Call, Kind, Site, Ty, Value};
use selfheal_python::library::{Builtin, Type};
use selfheal_python::syntax;

use super::callee::Callee;
use crate::general::is_from_library;
use crate::{Context, Fix, edit};

/// Methods that do one job, on texts and on documents.
const TWINS: [(&str, &str); 6] = [
    ("from_texts", "from_documents"),
    ("afrom_texts", "afrom_documents"),
    ("add_texts", "add_documents"),
    ("aadd_texts", "aadd_documents"),
    ("create_documents", "split_documents"),
    ("split_text", "split_documents"),
];

/// How the parameters end whose items are taken one by one. Others, such as `stop`, are annotated
/// as lists although one string works too.
const ITERATED: &[&str] = &[
    "texts",
    "documents",
    "docs",
    "nodes",
    "messages",
    "history",
    "files",
    "urls",
    "queries",
    "inputs",
];

struct Bound<'a> {
    parameter: String,
    wanted: Type,
    argument: &'a Argument<'a>,
}

pub fn check(cx: &Context) {
    for call in cx.calls().filter(|call| !call.arguments.is_empty()) {
        let Some(callee) = Callee::of(call) else { continue };
        let is_telling =
            |it: Value| !it.ty().is_unknown() || matches!(it.kind(), Kind::LibraryClass(_));
        let bind = |(name, argument): (&str, _)| Bound {
            parameter: name.into(),
            wanted: callee.type_of(cx.library(), name),
            argument,
        };
        let bound =
            callee.bind(call).filter(|(_, it)| is_telling(it.value)).map(bind).collect_vec();
        if !swapped(cx, call, &bound) {
            bound.iter().for_each(|one| misfit(cx, call, &callee, one));
        }
    }
}

/// Whether a value is of a type, where that is known.
fn fits(value: Value, wanted: &Type) -> Option<bool> {
    match (value.ty(), wanted) {
        (Ty::Unknown | Ty::Builtin(Builtin::None), _) | (_, Type::Unknown | Type::Receiver) => None,
        (Ty::Builtin(given), Type::Builtin(wanted)) => {
            Some((given == Builtin::Str) == (*wanted == Builtin::Str))
        }
        (Ty::Many(_), Type::Many(_)) | (Ty::Mapping(_), Type::Mapping(_)) => Some(true),
        (Ty::Mapping(_), _) => None,
        (given, Type::Instance(class)) => Some(given.is(&class.path())),
        _ => Some(false),
    }
}

fn swapped(cx: &Context, call: &Call, bound: &[Bound]) -> bool {
    let is_sentence =
        |it: &Bound| it.argument.value.text().map(|text| text.split_whitespace().count() > 2);
    let is_word = |it: &Bound| {
        it.argument.value.text().is_some_and(|text| !text.is_empty() && !text.contains(' '))
    };
    let pair = bound.iter().tuple_combinations().find(|(a, b)| {
        let by_type = [(a, b), (b, a)].iter().all(|(own, other)| {
            fits(own.argument.value, &own.wanted) == Some(false)
                && fits(own.argument.value, &other.wanted) == Some(true)
        });
        by_type
            || [(a, b), (b, a)].iter().any(|(name, about)| {
                name.parameter == "name"
                    && about.parameter == "description"
                    && is_sentence(name) == Some(true)
                    && is_word(about)
            })
    });
    let Some((a, b)) = pair else { return false };
    let (first, second) = (a.argument.site, b.argument.site);
    let message = format!(
        "The arguments for `{}` and `{}` of `{}` have changed places",
        a.parameter, b.parameter, call.name
    );
    let swap = [edit::replace(first, second.text()), edit::replace(second, first.text())];
    let is_written = call.site.contains(first) && call.site.contains(second) && first != second;
    let site =
        if is_written { first.at(first.range.cover(second.range)) } else { call.name_site() };
    cx.report("swapped-positional-arguments", site, message)
        .fix(is_written.then(|| Fix::safe("Swap them", swap)));
    true
}

fn misfit<'a>(cx: &Context<'a>, call: &Call, callee: &Callee, bound: &Bound<'a>) {
    let (Bound { parameter, wanted, .. }, Argument { value, site, .. }) = (bound, *bound.argument);
    let title = callee.title(call);
    let in_list = || Fix::safe("Wrap it in a list", [edit::wrap(site, "[", "]")]);
    let is_document = |ty: Ty| ty.is("langchain_core.Document");
    let wants_document =
        |ty: &Type| ty.class().is_some_and(|class| class.is("langchain_core.Document"));
    let wants_text = |ty: &Type| matches!(ty, Type::Builtin(Builtin::Str));
    let item = item_type(value);
    match (wanted, value.kind()) {
        (Type::Instance(wanted), Kind::LibraryClass(class)) if class.is(&wanted.path()) => {
            let message = format!(
                "`{title}` needs an instance for `{parameter}`, not the class `{}`",
                class.name()
            );
            let fix = Fix::guess(format!("Call `{}`", class.name()), [edit::append(site, "()")]);
            cx.report("wrong-argument-type", site, message).pattern("AOO").fix(fix);
        }
        // A parameter that has the list's own name is more likely annotated wrongly.
        (Type::Many(_), Kind::Parameter(name, _)) if name == parameter => {}
        (Type::Many(_), _) if value.str() == Some("") => {}
        (Type::Many(_), _) if value.ty().is_str() && is_iterated(call, parameter) => {
            let message = format!(
                "`{title}` takes a list for `{parameter}`, so it reads this string one character at a time"
            );
            let Type::Many(each) = wanted else { return };
            let is_list_of_texts =
                wants_text(each) || parameter.ends_with("files") || parameter == "inputs";
            let fix = if is_list_of_texts {
                Some(in_list())
            } else {
                twin(call, true).map(|rename| {
                    Fix::guess(rename.title, [rename.edits, in_list().edits].concat())
                })
            };
            cx.report("string-iterated-as-list", site, message).fix(fix);
        }
        (Type::Many(each), _)
            if each.class().is_some_and(|class| value.is(&class.path())) && is_trusted(value) =>
        {
            let message = format!("`{title}` takes a list for `{parameter}`, not a single item");
            cx.report("wrong-argument-type", site, message).fix(in_list());
        }
        (Type::Many(_), Kind::Dict(_)) if matches!(&**parameter, "metadatas" | "inputs") => {
            let message = format!("`{title}` takes a list for `{parameter}`, not one dictionary");
            let fix =
                if parameter == "inputs" { Some(in_list()) } else { for_each_text(call, site) };
            cx.report("wrong-argument-type", site, message).fix(fix);
        }
        (Type::Many(each), Kind::List(list))
            if (wants_document(each) || wants_text(each))
                && let Some(inner) = list.entries().into_iter().find(|it| {
                    matches!(it.value.ty(), Ty::Many(_)) && is_from_library(it.value)
                }) =>
        {
            let message =
                format!("`{title}` takes a flat list, but this puts a whole list into it");
            cx.report("wrong-argument-type", inner.site, message)
                .related(site, "it is passed here")
                .fix(flatten(inner.site));
        }
        (Type::Many(each), _) if wants_document(each) && item.is_str() => {
            let message = format!("`{title}` takes documents, but these are strings");
            cx.report("wrong-argument-type", site, message).fix(twin(call, true));
        }
        (Type::Many(each), _) if wants_text(each) && is_document(item) && is_trusted(value) => {
            let message = format!("`{title}` takes strings, but these are documents");
            cx.report("wrong-argument-type", site, message).fix(twin(call, false));
        }
        _ if wants_text(wanted)
            && (is_document(item) || is_document(value.ty()))
            && is_trusted(value) =>
        {
            let fix = if is_document(item) {
                twin(call, false)
            } else {
                Some(Fix::safe("Read `page_content`", [edit::append(site, ".page_content")]))
            };
            cx.report(
                "wrong-argument-type",
                site,
                format!("`{title}` takes a string for `{parameter}`, not documents"),
            )
            .fix(fix);
        }
        (_, Kind::List(_)) if wants_text(wanted) && call.name.ends_with("embed_query") => {
            let name = call.name.replace("query", "documents");
            let fix = Fix::guess(format!("Call `{name}`"), [edit::replace(call.name_site(), name)]);
            cx.report(
                "wrong-argument-type",
                site,
                format!("`{title}` takes one string, not a list"),
            )
            .fix(fix);
        }
        // It only shows its argument, as `print` does.
        _ if call.is("llama_index.print_text") => {}
        _ if wants_text(wanted) => crate::general::used_as_string::report(
            cx,
            value,
            site,
            &format!("`{title}` takes a string"),
        ),
        _ => {}
    }
}

fn is_iterated(call: &Call, parameter: &str) -> bool {
    // Other stores hand the ids to a client that takes one string too.
    let is_in_memory = || call.owner().is("langchain_core.InMemoryVectorStore");
    ITERATED.iter().any(|it| parameter.ends_with(it)) || parameter == "ids" && is_in_memory()
}

fn for_each_text(call: &Call, metadata: Site) -> Option<Fix> {
    let texts = call.argument(0, "texts")?;
    let count = match texts.value.items() {
        Some(items) if items.len() == 1 => "]".into(),
        _ => format!("] * len({})", syntax::dotted(texts.site.expression()?)?),
    };
    Some(Fix::guess("Give it once for each text", [edit::wrap(metadata, "[", &count)]))
}

/// Has the items of a list join another list, where the list itself did.
pub fn flatten(inner: Site) -> Option<Fix> {
    let edit = match inner.parent()? {
        Expr::List(_) => edit::wrap(inner, "*", ""),
        Expr::Call(call) => {
            let method = &call.func.as_attribute_expr().filter(|it| &it.attr == "append")?.attr;
            edit::replace(inner.at(method), "extend")
        }
        Expr::ListComp(all) => {
            let each = format!(" for each in {}", inner.text());
            let end = inner.at(all.generators.last()?).after();
            return Some(Fix::guess(
                "Add its items",
                [edit::replace(inner, "each"), edit::replace(end, each)],
            ));
        }
        _ => return None,
    };
    Some(Fix::safe("Add its items", [edit]))
}

fn is_trusted(value: Value) -> bool {
    (is_from_library(value) || value.list().is_some()) && !value.identity().is_probed()
}

/// The type that all the items of a collection have.
pub(super) fn item_type(value: Value<'_>) -> Ty<'_> {
    let known = value.list().map(|list| list.entries()).filter(|items| !items.is_empty());
    let common =
        known.and_then(|items| items.iter().map(|item| item.value.ty()).reduce(Ty::common));
    common.unwrap_or(if is_from_library(value) { value.ty().item() } else { Ty::Unknown })
}

fn twin(call: &Call, for_texts: bool) -> Option<Fix> {
    let other = |(texts, documents): &(&'static str, &'static str)| {
        let (from, to) = if for_texts { (documents, texts) } else { (texts, documents) };
        (*from == call.name).then_some(*to)
    };
    let name = TWINS.iter().find_map(other).filter(|_| call.positional().next().is_some())?;
    Some(Fix::guess(format!("Call `{name}`"), [edit::replace(call.name_site(), name)]))
}
