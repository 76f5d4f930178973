//! `key-set-too-late`: a client is built where it cannot see the key that the program provides.

use rustc_hash::FxHashSet;
use selfheal_python::flow::{Call, Event, EventKind, Kind, Run, Value};
use selfheal_rules::Severity;

use crate::{Context, Fix, edit, wording};

const CHECK: &str = "key-set-too-late";

/// The classes that read a variable once, as they are built.
const CLIENTS: &[(&str, &str)] = &[
    ("openai.OpenAI", "OPENAI_API_KEY"),
    ("openai.AsyncOpenAI", "OPENAI_API_KEY"),
    ("langchain_openai.ChatOpenAI", "OPENAI_API_KEY"),
    ("langchain_openai.OpenAIEmbeddings", "OPENAI_API_KEY"),
    ("anthropic.Anthropic", "ANTHROPIC_API_KEY"),
    ("anthropic.AsyncAnthropic", "ANTHROPIC_API_KEY"),
    ("langchain_anthropic.ChatAnthropic", "ANTHROPIC_API_KEY"),
];

pub fn check(cx: &Context) {
    let is_setting = |it: &&Event| is_dotenv(it) || set_variable(it).is_some();
    let settings: Vec<_> = cx.events().filter(is_setting).collect();
    for run in &cx.runs {
        for (time, event) in run.events.iter().enumerate() {
            event.call().and_then(|call| unseen_key(cx, &settings, run, time, call));
        }
    }
}

fn unseen_key<'a>(
    cx: &Context<'a>,
    settings: &[&Event<'a>],
    run: &Run<'a>,
    time: usize,
    call: &'a Call<'a>,
) -> Option<()> {
    let (_, variable) =
        CLIENTS.iter().find(|(class, _)| call.is(class) && !call.name.contains("Azure"))?;
    let mut keywords = call.arguments.iter();
    if let Some(key) = keywords
        .find(|it| it.name().is_some_and(|it| it.ends_with("api_key") || it == "auth_token"))
    {
        // In a variable of its own, the name is a blank for the reader to fill in.
        let is_name = key.value.str() == Some(variable) && key.site.text() != *variable;
        let (os, import) = edit::import(key.site, "os", "").filter(|_| is_name)?;
        let read = edit::wrap(key.site, &format!("{os}.environ["), "]");
        let fix = Fix::guess("Read the variable", [read].into_iter().chain(import));
        let message = format!("The key is the name `{variable}` itself, not that variable's value");
        let mut finding = cx.report(CHECK, key.site, message);
        finding.pattern("CER").fix(fix);
        if key.site.file.source.notebook.is_some() {
            finding.severity(Severity::Hint);
        }
        return Some(());
    }
    // Another module, or whoever calls this function, may have loaded the key already.
    let provides = |it: &Event<'a>| is_dotenv(it) || set_variable(it) == Some(variable);
    let (before, after) = run.events.split_at(time);
    let mut others = settings.iter().filter(|it| it.trail.root() != run.trail);
    let ours: FxHashSet<_> = after.iter().filter(|it| provides(it)).map(|it| it.site).collect();
    let is_elsewhere = |it: &Event<'a>| !ours.contains(&it.site);
    if call.is_open()
        || before.iter().any(provides)
        || others.any(|it| provides(it) && is_elsewhere(it))
    {
        return None;
    }
    if let Some(late) = after.iter().find(|it| provides(it) && !it.trail.excludes(call.trail)) {
        let is_plain = run.function.is_none()
            && late.trail == run.trail
            && !late.site.statement()?.is_if_stmt();
        let outer = call.trail.calls().last().map_or(call.site, |it| it.site);
        // Cells are run in any order, and editors give a kernel the variables of `.env`.
        let is_notebook = outer.file.source.notebook.is_some();
        let moved = || {
            let statement = late.site.at(late.site.statement()?);
            let is_free = |it: &Event<'a>| {
                it.call().is_some_and(|it| {
                    it.arguments.is_empty() && it.callee.site().range.start() < outer.range.start()
                })
            };
            let is_constant = matches!(late.kind, EventKind::SetItem { value, .. } if value.site().range.start() > late.site.range.start() && value.str().is_some());
            let top = outer.at(*outer.statements().first()?).before().part(0, 1);
            let edits = [
                edit::insert_statement_before(top, statement.text())?,
                edit::remove_statement(late.site)?,
            ];
            (is_plain && (is_free(late) || is_constant))
                .then(|| Fix::guess("Provide the key first", edits))
        };
        cx.report(
            CHECK,
            outer,
            format!("The client reads `{variable}` as it is built, before the key is provided"),
        )
        .related(late.site, "the key is provided here")
        .severity(if is_notebook { Severity::Hint } else { Severity::Warning })
        .fix(moved());
        return Some(());
    }
    before.iter().find_map(|event| misplaced(cx, event, call, variable))
}

/// A key that was put where the client does not look.
fn misplaced<'a>(
    cx: &Context<'a>,
    event: &Event<'a>,
    call: &'a Call<'a>,
    variable: &str,
) -> Option<()> {
    match event.kind {
        EventKind::SetAttribute { owner, name: "api_key", value }
            if variable == "OPENAI_API_KEY" =>
        {
            let is_module = matches!(owner.kind(), Kind::LibraryModule(it) if it.name == "openai");
            if !is_module || value.depends_on(|it| it.str() == Some(variable)) {
                return None;
            }
            let edit = edit::add_argument(call, &format!("api_key={}", event.site.text()))
                .filter(|_| call.site.shares_file(event.site));
            cx.report(
                CHECK,
                call.site,
                format!("A client ignores `openai.api_key`, and reads only `{variable}`"),
            )
            .related(event.site, "the key is set here")
            .fix(edit.map(|it| Fix::guess("Pass the key to the client", [it])));
        }
        EventKind::SetItem { key, .. } => {
            let name = set_variable(event)?;
            let is_read = cx.file.text().matches(name).count() > 1;
            let is_near = wording::misspelling_of(name, [variable]).is_some()
                || name == variable.replace("API_", "");
            if !is_near || is_read {
                return None;
            }
            let fix = edit::rename_key(key.site(), variable)
                .map(|it| Fix::guess(format!("Set `{variable}`"), [it]));
            cx.report(CHECK, event.site, format!("The client reads `{variable}`, not `{name}`"))
                .pattern("CER")
                .fix(fix);
        }
        _ => return None,
    }
    Some(())
}

fn is_dotenv(event: &Event) -> bool {
    event.call().is_some_and(|it| it.callee.external() == Some("dotenv.load_dotenv"))
}

fn set_variable<'a>(event: &Event<'a>) -> Option<&'a str> {
    match event.kind {
        EventKind::SetItem { owner, key, .. } if owner.external() == Some("os.environ") => {
            key.str()
        }
        EventKind::Call(call) if call.callee.external() == Some("os.environ.setdefault") => {
            call.arguments.first().map(|it| it.value).and_then(Value::str)
        }
        _ => None,
    }
}
