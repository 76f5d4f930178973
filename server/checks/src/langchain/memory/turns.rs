//! A list of messages that the code keeps itself, and that gains the wrong turns.

use selfheal_python::ast::Stmt;
use selfheal_python::flow::{Call, Kind, Run, Site, StepKind, Value};
use selfheal_rules::Severity;

use super::sharing::of_class;
use crate::general::receiver_site;
use crate::langchain::model::addition::{Addition, additions};
use crate::langchain::model::{Data, Passage, Step, is_untyped_model};
use crate::langgraph::clues::is_test;
use crate::{Context, Fix, edit};

/// A list that reaches a model, whole or as its tail.
struct Sending<'a> {
    call: &'a Call<'a>,
    /// As it is at the call.
    given: Value<'a>,
    site: Site<'a>,
    /// The values of the prompt's other variables.
    beside: Vec<Value<'a>>,
    gives_text: bool,
}

impl<'a> Sending<'a> {
    fn list(&self) -> Value<'a> {
        match self.given.kind() {
            Kind::Slice(whole, ..) => whole.identity(),
            Kind::Attribute(history, "messages") => *history,
            _ => self.given.identity(),
        }
    }
}

pub fn check<'a>(cx: &Context<'a>, passages: &[Passage<'a>]) {
    let sendings = sendings(cx, passages);
    if sendings.is_empty() {
        return;
    }
    let added: Vec<_> = cx.runs.iter().map(|run| (*run, additions(run))).collect();
    for sending in sendings.iter().filter(|it| !is_test(it.call)) {
        let Some((run, own)) = added.iter().find(|(run, _)| run.trail == sending.call.trail.root())
        else {
            continue;
        };
        let Some(now) = run
            .events
            .iter()
            .position(|it| it.call().is_some_and(|it| std::ptr::eq(it, sending.call)))
        else {
            continue;
        };
        let own: Vec<_> = own.iter().filter(|it| it.list == sending.list()).collect();
        let made = sending.list().site();
        let all: Vec<_> =
            added.iter().flat_map(|it| &it.1).filter(|it| it.list.site() == made).collect();
        asked_twice(cx, sending, &own, now);
        cut_system(cx, sending, &all);
        if is_lasting(sending, run) {
            replies(cx, sending, &own, &all);
        }
        if let Some(adding) = own.first().and_then(|it| receiver_site(it.call?)) {
            of_class(cx, adding);
        }
    }
}

fn sendings<'a>(cx: &Context<'a>, passages: &[Passage<'a>]) -> Vec<Sending<'a>> {
    let mut found = Vec::new();
    for call in cx.calls().filter(|it| matches!(it.name, "invoke" | "ainvoke")) {
        let Some((model, input)) = call.receiver.zip(call.arguments.first()) else { continue };
        if is_untyped_model(model) || matches!(Step::of(model), Step::ChatModel) {
            found.push(Sending {
                call,
                given: input.value,
                site: input.site,
                beside: Vec::new(),
                gives_text: false,
            });
        }
    }
    for passage in passages {
        let Some(call) = passage.call.filter(|it| it.name.ends_with("invoke")) else { continue };
        let gives_text = passage.output.ty().is_str();
        for (arrival, prompt) in passage.prompts().filter(|_| {
            gives_text || passage.output.is_reply() || matches!(passage.output, Data::PresumedReply)
        }) {
            let entries = |is_placeholder| {
                let variables =
                    prompt.variables.iter().filter(move |it| it.is_placeholder == is_placeholder);
                variables
                    .filter_map(|it| arrival.data.map()?.slot(&it.name))
                    .filter_map(|it| it.data.value().zip(it.entry))
            };
            for (given, entry) in entries(true) {
                let beside = entries(false).map(|it| it.0).collect();
                found.push(Sending { call, given, site: entry.site, beside, gives_text });
            }
        }
    }
    found
}

/// The text of a turn that has one of these roles.
fn text_of<'a>(turn: Value<'a>, class: &str, roles: [&str; 2]) -> Option<Value<'a>> {
    let is_role = |it: &Value| it.str().is_some_and(|it| roles.contains(&it));
    match turn.items().as_deref() {
        Some([role, text]) => is_role(role).then_some(*text),
        _ if turn.get("role").is_some_and(|it| is_role(&it)) => turn.get("content"),
        _ => Some(turn.call().filter(|it| it.is(class))?.argument(0, "content")?.value),
    }
}

fn human_text<'a>(turn: &Addition<'a>) -> Option<Value<'a>> {
    match turn.call.map(|it| it.name) {
        Some("add_user_message") => Some(turn.value),
        _ => text_of(turn.value, "langchain_core.HumanMessage", ["human", "user"]),
    }
}

/// Whether the list outlives the turn: it is made outside the function, or before an input loop.
fn is_lasting<'a>(sending: &Sending<'a>, run: &Run<'a>) -> bool {
    let (list, call) = (sending.list(), sending.call);
    let is_in_loop = call.site.statements().into_iter().any(|it| {
        (it.is_while_stmt() || it.is_for_stmt())
            && edit::is_in_same_function(list.site(), call.site)
            && !call.site.at(it).contains(list.site())
    });
    let is_known = list.list().is_some()
        || list.is_exact() && list.is("langchain_core.InMemoryChatMessageHistory");
    is_known && (is_in_loop || run.function.is_some() && list.trail().root() != run.trail)
}

fn asked_twice<'a>(
    cx: &Context<'a>,
    sending: &Sending<'a>,
    own: &[&Addition<'a>],
    now: usize,
) -> Option<()> {
    let is_tail = |given: Value| !matches!(given.kind(), Kind::Slice(_, _, end) if !end.is_none());
    let last = own
        .iter()
        .rfind(|it| it.time < now)
        .filter(|it| is_tail(sending.given) && !it.trail.excludes(sending.call.trail))?;
    human_text(last).filter(|it| sending.beside.contains(it) && it.text().is_none())?;
    // A copy that was taken earlier does not have it.
    let is_copied = sending.given.list().is_some_and(|it| {
        !it.entries().iter().any(|it| it.value == last.value || it.site == last.site)
    }) || matches!(sending.given.kind(), Kind::Slice(..))
        && sending.given.site().range.start() < last.site.range.start();
    let fix = || {
        let (adding, asking) =
            (last.site.at(last.site.statement()?), sending.call.site.statement()?);
        let is_movable = asking.is_assign_stmt()
            && edit::is_in_same_function(adding, sending.call.site)
            && edit::indent(adding) == edit::indent(adding.at(asking))
            && !adding.text().contains('\n');
        let edits = [
            edit::remove_statement(adding)?,
            edit::insert_statement_after(sending.call.site, adding.text())?,
        ];
        is_movable.then(|| Fix::guess("Add it after the reply is made", edits))
    };
    (!is_copied).then(|| {
        let message = "This joins the history before the prompt adds the same text, so the model sees it twice";
        cx.report("question-sent-twice", last.site, message)
            .related(sending.site, "the history is passed here")
            .fix(fix());
    })
}

fn replies<'a>(
    cx: &Context<'a>,
    sending: &Sending<'a>,
    own: &[&Addition<'a>],
    all: &[&Addition<'a>],
) -> Option<()> {
    let call = sending.call;
    let is_reply = |it: Value<'a>| {
        let message =
            if let Kind::Attribute(of, "content" | "text") = it.kind() { *of } else { it };
        message.call().is_some_and(|it| std::ptr::eq(it, call))
    };
    all.iter().all(|it| human_text(it).is_some()).then_some(())?;
    let (class, import) = edit::import(call.site, "langchain_core.messages", "AIMessage")?;
    if let Some(turn) = own.iter().find(|it| human_text(it).is_some_and(is_reply)) {
        let made = turn.value.call().filter(|it| it.site.shares_file(call.site));
        let fix = match turn.call.filter(|it| it.name == "add_user_message") {
            Some(add) => Some(Fix::guess(
                "Call `add_ai_message`",
                [edit::replace(add.name_site(), "add_ai_message")],
            )),
            None => made.map(|it| {
                Fix::guess(
                    "Use `AIMessage`",
                    import.into_iter().chain([edit::replace(it.name_site(), class)]),
                )
            }),
        };
        cx.report(
            "reply-stored-as-human-message",
            turn.site,
            "The model's reply joins the history as the user's words",
        )
        .fix(fix);
        return Some(());
    }
    let is_handed_on = cx.calls().any(|it| {
        it.is_opaque()
            && it.site != call.site
            && it.arguments.iter().any(|it| it.value.identity() == sending.list())
    });
    let question = own
        .first()
        .filter(|it| !is_handed_on && human_text(it).is_some_and(|it| it.text().is_none()))?;
    let made = sending.list().trail();
    let is_one_off = own.len() == 1
        && sending.list().list().is_some()
        && made.root() == call.trail.root()
        && made.function().is_some()
        && !question.trail.since(made).any(|it| matches!(it.kind, StepKind::Loop(_)));
    // A retry tells the model what was wrong with a reply that is dropped on purpose.
    (!question.trail.is_conditional_since(call.trail)
        && !is_one_off
        && all.iter().all(|it| it.site == question.site))
    .then_some(())?;
    let fix = || {
        let list = receiver_site(question.call?)
            .filter(|it| edit::is_in_same_function(*it, call.site))?
            .text();
        let add = |reply: &str| match sending.gives_text {
            _ if sending.list().list().is_none() => format!("{list}.add_ai_message({reply})"),
            true => format!("{list}.append({class}({reply}))"),
            false => format!("{list}.append({reply})"),
        };
        let whole = call
            .site
            .parent()
            .filter(|it| it.is_await_expr())
            .map_or(call.site, |it| call.site.at(it));
        let edits = match call.site.statement()? {
            Stmt::Assign(assign)
                if whole.at(&*assign.value) == whole && assign.targets[0].is_name_expr() =>
            {
                let last = if question.site.range.start() > whole.range.start() {
                    question.site
                } else {
                    whole
                };
                vec![edit::insert_statement_after(last, &add(whole.at(&assign.targets[0]).text()))?]
            }
            Stmt::Return(_) | Stmt::Assign(_) | Stmt::Expr(_)
                if question.site.range.start() < whole.range.start()
                    && !whole.text().contains('\n') =>
            {
                vec![
                    edit::insert_statement_before(
                        whole,
                        &format!("model_reply = {}\n{}", whole.text(), add("model_reply")),
                    )?,
                    edit::replace(whole, "model_reply"),
                ]
            }
            _ => return None,
        };
        Some(Fix::guess(
            "Append the reply too",
            import
                .filter(|_| sending.gives_text && sending.list().list().is_some())
                .into_iter()
                .chain(edits),
        ))
    };
    let message = "The history gains each question but never a reply, so the model cannot refer to what it said";
    cx.report("reply-not-added-to-history", question.site, message)
        .related(call.name_site(), "the reply is made here")
        .fix(fix());
    Some(())
}

/// `model.invoke(messages[-10:])`, where the list starts with the system message and grows.
fn cut_system<'a>(cx: &Context<'a>, sending: &Sending<'a>, all: &[&Addition<'a>]) -> Option<()> {
    let Kind::Slice(_, _, end) = sending.given.kind() else { return None };
    let (cut, first) = (sending.given.site(), *sending.list().list()?.entries().first()?);
    text_of(first.value, "langchain_core.SystemMessage", ["system", "developer"])?;
    let node = cut.expression()?.as_subscript_expr()?;
    let (list, tail) = (cut.at(&*node.value).text(), cut.at(&*node.slice).text());
    (end.is_none() && tail.starts_with('-') && !all.is_empty() && sending.list().site().contains(first.site)).then(|| {
        let message = "The list starts with a system message, which this slice drops once the conversation is longer";
        cx.report("trimming-drops-system-message", cut, message)
            .severity(Severity::Warning)
            .fix(Fix::guess("Keep the system message", [edit::replace(cut, format!("[{list}[0], *{list}[1:][{tail}]]"))]));
    })
}
