//! Templates whose slots do not match the values that they get. Formatting never raises for that.

use itertools::Itertools;
use selfheal_python::flow::{Argument, Call, Site, Value};
use selfheal_rules::Severity;

use super::calls::{choice, given, is_ours, makes_engine};
use super::template::Template;
use crate::wording::{listed, misspelling_of, nearest};
use crate::{Context, Fix, edit};

/// A value that an engine gives to a template.
struct Input {
    name: &'static str,
    label: &'static str,
    meaning: &'static str,
    /// Parts of the names that people give its slot.
    clues: &'static str,
}

const CONTEXT: Input = Input {
    name: "context_str",
    label: "Context",
    meaning: "the retrieved text",
    clues: "context ctx doc passage source chunk excerpt text node info",
};
const MORE_CONTEXT: Input = Input { name: "context_msg", ..CONTEXT };
const QUERY: Input = Input {
    name: "query_str",
    label: "Question",
    meaning: "the question",
    clues: "query question input request message prompt",
};
const QUESTION: Input = Input { name: "question", ..QUERY };
const ANSWER: Input = Input {
    name: "existing_answer",
    label: "Answer so far",
    meaning: "the answer so far",
    clues: "answer draft response",
};
const HISTORY: Input = Input {
    name: "chat_history",
    label: "Conversation",
    meaning: "the conversation",
    clues: "history conversation",
};

/// What the template of an option gets. It is useless without the first so many of them.
fn inputs(option: &str) -> Option<(&'static [Input], usize)> {
    Some(match option {
        "text_qa_template" | "citation_qa_template" => (&[CONTEXT, QUERY], 2),
        "summary_template" | "context_template" | "context_prompt" => (&[CONTEXT, QUERY], 1),
        "refine_template" | "citation_refine_template" => (&[MORE_CONTEXT, ANSWER, QUERY], 1),
        "context_refine_template" | "context_refine_prompt" => (&[MORE_CONTEXT, ANSWER, QUERY], 1),
        "condense_prompt" | "condense_question_prompt" => (&[QUESTION, HISTORY], 1),
        _ => return None,
    })
}

pub fn qa_template_variable(cx: &Context) {
    for call in cx.calls() {
        if call.name == "update_prompts" && call.callee.function().is_none() {
            let prompts = call.argument(0, "prompts_dict").and_then(|it| it.value.dict());
            for entry in prompts.map(|it| it.entries()).unwrap_or_default() {
                if let Some((_, option)) = entry.name().and_then(|key| key.rsplit_once(':')) {
                    check_option(cx, call, option, entry.value, entry.site);
                }
            }
        } else if is_ours(call) || is_engine_factory(call) {
            for argument in &call.arguments {
                let Some(option) = argument.name() else { continue };
                check_option(cx, call, option, argument.value, argument.site);
            }
        }
    }
}

/// The name and a template of LlamaIndex are enough where the index's type is not known.
fn is_engine_factory(call: &Call) -> bool {
    matches!(call.name, "as_query_engine" | "as_chat_engine") && call.callee.function().is_none()
}

fn check_option<'a>(
    cx: &Context<'a>,
    call: &Call<'a>,
    option: &str,
    value: Value<'a>,
    at: Site<'a>,
) {
    let Some((inputs, needed)) = inputs(option) else { return };
    let takes_text = option.starts_with("context_") || option == "condense_prompt";
    let text = || Template::of_text(value).filter(|_| takes_text);
    let Some(template) = Template::of(value).or_else(text) else { return };
    let mode = given(call, "response_mode").and_then(|it| choice(it.value));
    // A chat engine formats its system prompt together with this template.
    let system = given(call, "system_prompt").filter(|_| option.starts_with("context_"));
    let is_in_system = |input: &Input| {
        system.is_some_and(|it| it.value.text().is_none_or(|text| text.contains(input.name)))
    };
    // Given to a synthesizer directly, a template may get more values with each request.
    let requests = cx.calls().filter(|it| it.receiver.is_some() && it.receiver == call.result());
    let extra = requests.flat_map(|it| &it.arguments).filter_map(Argument::name);
    let names = inputs.iter().map(|it| it.name).chain(extra).collect_vec();
    let absent =
        inputs.iter().filter(|it| !template.takes(it.name) && !is_in_system(it)).collect_vec();
    let mut unfilled = template.unfilled(&names);
    let (mut lost, mut edits, mut added) = (Vec::new(), Vec::new(), Vec::new());
    for input in &absent {
        let is_needed = inputs[..needed].iter().any(|it| it.name == input.name);
        let is_only = is_needed && template.is_plain() && absent.len() == 1 && unfilled.len() == 1;
        let slot = slot_meant_for(input, &unfilled).or(is_only.then_some(0));
        match slot.map(|index| unfilled.remove(index)) {
            Some(slot) => edits.extend(template.rename(&slot, input.name)),
            None if is_needed && template.is_plain() => added.push((input.label, input.name)),
            None => continue,
        }
        lost.push(input);
    }
    let Some(written) = template.site() else { return };
    let is_unused = mode.as_deref() == Some("tree_summarize") && option != "summary_template";
    if is_unused || mode.as_deref() == Some("no_text") {
        return;
    }
    if lost.is_empty() {
        if makes_engine(call) && call.name == "as_query_engine" && template.is_plain() {
            never_filled(cx, &unfilled, written, at);
        }
        return;
    }
    let place = edits.first().map_or(written.into(), |edit| edit.location.clone());
    let slots = listed(lost.iter().map(|it| it.name));
    let meanings = lost.iter().map(|it| it.meaning).join(" or ");
    let message =
        format!("This `{option}` has no slot for {slots}, so the model never sees {meanings}");
    let addition = (!added.is_empty()).then(|| template.prepend(&added));
    let is_whole = !matches!(addition, Some(None));
    edits.extend(addition.flatten());
    let fix = (is_whole && !edits.is_empty())
        .then(|| Fix::guess(format!("Give it a slot for {slots}"), edits));
    cx.report("qa-template-variable", place, message)
        .related(at, "The template is used here")
        .fix(fix);
}

/// An engine gives a template only its own values.
fn never_filled(cx: &Context, slots: &[String], written: Site, used: Site) -> Option<()> {
    // Braces may also show the model a form of answer, so it takes a parameter of that name.
    let parameters = &used.function()?.parameters;
    let slot = slots.iter().find(|it| parameters.includes(it))?;
    let filling = edit::append(used, &format!(".partial_format({slot}={slot})"));
    cx.report("template-slot-mismatch", used, format!("Nothing fills `{slot}` in the template"))
        .related(written, "The template")
        .fix(Fix::guess(format!("Fill it from `{slot}`"), [filling]));
    Some(())
}

fn slot_meant_for(input: &Input, slots: &[String]) -> Option<usize> {
    let is_slip =
        |slot: &String| slot == input.name || misspelling_of(slot, [input.name]).is_some();
    let by_clue = |clue| slots.iter().position(|slot| slot.to_lowercase().contains(clue));
    slots.iter().position(is_slip).or_else(|| input.clues.split(' ').find_map(by_clue))
}

/// The template that a call formats, and the keywords of the call that are not values for it.
fn formatted<'a>(call: &Call<'a>) -> Option<(Value<'a>, &'static [&'static str])> {
    let on_model = |names: &[&str]| {
        let name = call.name.strip_prefix('a').unwrap_or(call.name);
        names.contains(&name) && call.callee.function().is_none()
    };
    if call.is_method("llama_index.BasePromptTemplate", &["format", "format_messages"]) {
        Some((call.receiver?, &["llm", "completion_to_prompt", "messages_to_prompt"]))
    } else if on_model(&["predict", "stream"]) {
        Some((call.argument(0, "prompt")?.value, &["prompt"]))
    } else if on_model(&["structured_predict", "stream_structured_predict"]) {
        Some((call.argument(1, "prompt")?.value, &["output_cls", "prompt", "llm_kwargs"]))
    } else {
        None
    }
}

/// The prompt of a structured program, for a call that runs it.
fn program_prompt<'a>(call: &Call<'a>) -> Option<Value<'a>> {
    let program = call.receiver.filter(|_| call.name == "acall").unwrap_or(call.callee);
    let maker = program.call().filter(|it| {
        it.name == "from_defaults"
            && is_ours(it)
            && it.owner().class().is_some_and(|it| it.name().ends_with("Program"))
    })?;
    Some(given(maker, "prompt_template_str").or(given(maker, "prompt"))?.value)
}

pub fn unfilled_slot(cx: &Context) {
    for call in cx.calls().filter(|call| !call.is_open()) {
        let program = program_prompt(call);
        let Some((value, options)) = program
            .map(|it| (it, &["llm_kwargs", "image_documents"][..]))
            .or_else(|| formatted(call))
        else {
            continue;
        };
        let text = || Template::of_text(program?);
        let Some(template) = Template::of(value).or_else(text) else { continue };
        let keywords = call.arguments.iter().filter_map(|it| it.keyword);
        let keywords = keywords.filter(|(name, _)| !options.contains(name)).collect_vec();
        let unfilled = template.unfilled(&keywords.iter().map(|(name, _)| *name).collect_vec());
        let lost = keywords.iter().filter(|(name, _)| template.is_plain() && !template.takes(name));
        // An f-string may have put the value in already.
        let is_written_in = |name: &str| {
            call.keyword(name).is_some_and(|given| value.depends_on(|it| it == given.value))
        };
        let lost = lost.filter(|(name, _)| !is_written_in(name)).collect_vec();
        let Some(written) = template.site() else { continue };
        for (name, at) in &lost {
            let slots = || unfilled.iter().map(String::as_str);
            let only = slots().exactly_one().ok().filter(|_| lost.len() == 1);
            let slot = slots().find(|it| it == name).or_else(|| nearest(name, slots())).or(only);
            let mut message =
                format!("The template has no slot for `{name}`, so the model never sees it");
            if !unfilled.is_empty() {
                message += &format!(", and nothing fills {}", listed(&unfilled));
            }
            let fix = match slot {
                Some(slot) if slot == *name => Some(template.rename(slot, name))
                    .filter(|edits| !edits.is_empty())
                    .map(|edits| Fix::safe("Correct the slot's braces", edits)),
                Some(slot) => edit::rename_key(*at, slot)
                    .map(|edit| Fix::guess(format!("Pass it as `{slot}`"), [edit])),
                None => None,
            };
            // A helper may give the same values to whichever template it is handed.
            let is_handed =
                call.trail.calls().flat_map(|it| &it.arguments).any(|it| it.value == value);
            let severity =
                if unfilled.is_empty() && is_handed { Severity::Hint } else { Severity::Warning };
            cx.report("template-slot-mismatch", *at, message)
                .severity(severity)
                .related(written, "The template")
                .fix(fix);
        }
        if lost.is_empty() && !unfilled.is_empty() && !is_formatted_again(cx, call) {
            let message = format!("Nothing fills {} in the template", listed(&unfilled));
            let value = call
                .positional()
                .exactly_one()
                .ok()
                .filter(|it| program.is_some() && it.value.ty().is_str());
            let fix = value.zip(unfilled.iter().exactly_one().ok()).map(|(value, slot)| {
                Fix::safe(
                    format!("Pass it as `{slot}`"),
                    [edit::replace(value.site.before(), format!("{slot}="))],
                )
            });
            cx.report("template-slot-mismatch", call.name_site(), message)
                .related(written, "The template")
                .fix(fix);
        }
    }
}

/// Formatting in stages leaves slots on purpose.
fn is_formatted_again<'a>(cx: &Context<'a>, call: &Call<'a>) -> bool {
    let is_result = |value: Value<'a>| Some(value) == call.result();
    cx.calls().any(|later| {
        later.receiver.is_some_and(is_result) && matches!(later.name, "format" | "replace")
            || later.name.ends_with("Template")
                && later.arguments.iter().any(|it| is_result(it.value))
    })
}
