//! A key that a step needs and its input lacks.

use itertools::Itertools;
use selfheal_python::ast::Stmt;
use selfheal_python::flow::{EventKind, Kind, Site, Value};

use super::memory::saving::without_history_key;
use super::model::template::{self, Template};
use super::model::{Arrival, Map, Passage, Prompt, Slot, Step, Variable};
use super::prompt_edits;
use crate::wording::{listed, nearest};
use crate::{Context, Fix, edit};

pub fn check<'a>(cx: &Context<'a>, passages: &[Passage<'a>]) {
    // An empty input within `try` is there to bring the error about.
    let is_provoked = |it: &Passage| {
        it.trail.expects("KeyError")
            || it.call.is_some_and(|call| {
                matches!(
                    call.site.statements()[..],
                    [.., Stmt::Try(_), _] | [.., Stmt::Try(_), Stmt::With(_), _]
                )
            }) && it.input.map().is_some_and(|it| it.slots.is_empty())
    };
    for passage in passages.iter().filter(|it| !is_provoked(it)) {
        for arrival in &passage.arrivals {
            let Some(map) = arrival.data.map().filter(|map| !map.is_open) else { continue };
            let keys = match (&arrival.prompt, &arrival.step) {
                (Some(prompt), _) => {
                    unsupplied(cx, passage, prompt, map);
                    continue;
                }
                (_, Step::Pick(key)) => vec![*key],
                (_, Step::ReadyMade(chain)) if !chain.has_memory => chain.needs.clone(),
                (_, Step::WithHistory(call)) => call
                    .keyword("input_messages_key")
                    .and_then(|it| it.value.str())
                    .into_iter()
                    .collect(),
                _ => continue,
            };
            keys.into_iter()
                .filter(|key| map.lacks(key))
                .for_each(|key| lacking_key(cx, passage, arrival, map, key));
        }
    }
    unknown_output_keys(cx, passages);
}

/// The variables of a prompt that a map certainly does not fill.
pub fn missing<'p, 'a>(
    passage: &Passage<'a>,
    prompt: &'p Prompt<'a>,
    map: &Map<'a>,
) -> Vec<&'p Variable<'a>> {
    // A wrapper that lacks its key is reported as that.
    let wrapper = without_history_key(passage).and_then(|it| it.keyword("input_messages_key"));
    let is_unwired = wrapper
        .and_then(|it| prompt.variable(it.value.str()?))
        .is_some_and(|it| !it.is_placeholder);
    let is_reached =
        |it: &&Variable<'a>| !(it.may_be_avoided(passage.trail) || is_unwired && it.is_placeholder);
    prompt.required().into_iter().filter(|it| map.lacks(&it.name)).filter(is_reached).collect()
}

/// The key that nothing reads and that was meant to be `name`, one of `count` that are missing.
pub fn misnamed<'m, 'a>(map: &'m Map<'a>, name: &str, count: usize) -> Option<&'m Slot<'a>> {
    let near = nearest(name, map.unread().map(|slot| slot.name)).and_then(|near| map.slot(near));
    near.or_else(|| map.unread().exactly_one().ok().filter(|_| count == 1)).map(|slot| &**slot)
}

/// Where the keys of a map are written.
fn site_of<'a>(passage: &Passage<'a>, map: &Map<'a>) -> Option<Site<'a>> {
    let written = map
        .slots
        .iter()
        .find_map(|slot| slot.entry)
        .and_then(|it| Some(it.key_site.at(it.key_site.parent()?)));
    let is_input = passage.input.map().is_some_and(|input| {
        input.origin == map.origin
            && input.slots.len() <= map.slots.len()
            && input.names().all(|it| map.slot(it).is_some())
    });
    passage
        .call
        .filter(|_| {
            is_input
                && (map.origin.is_some()
                    || passage.input.map().is_some_and(|it| it.origin.is_none()))
        })
        .map(|call| call.site)
        .or(written)
}

fn unsupplied<'a>(cx: &Context<'a>, passage: &Passage<'a>, prompt: &Prompt<'a>, map: &Map<'a>) {
    let (latex, missing): (Vec<_>, Vec<_>) =
        missing(passage, prompt, map).into_iter().partition(|it| it.is_latex);
    if let Some(first) = latex.first() {
        let message = format!(
            "The template reads `{{{}}}` as a variable, which nothing supplies",
            first.name
        );
        cx.report("unescaped-braces", first.site, message).fix(escape_all(prompt, &latex));
    }
    // Code that asks a prompt for its variables may fill just those that it has.
    let asks = |it: Value<'a>| matches!(it.kind(), Kind::Attribute(_, "input_variables"));
    let adapts =
        || cx.events().any(|it| matches!(it.kind, EventKind::Test(test) if test.depends_on(asks)));
    let Some(site) = site_of(passage, map).filter(|_| !missing.is_empty() && !adapts()) else {
        return;
    };
    let supply = |variable: &&Variable<'a>| {
        let name = variable.name.as_str();
        if let Some(slot) = misnamed(map, name, missing.len()) {
            return Some(match edit::rename_key(slot.entry?.key_site, name) {
                Some(edit) => (format!("Rename `{}` to `{name}`", slot.name), vec![edit]),
                None => (
                    format!("Rename `{name}` to `{}`", slot.name),
                    prompt_edits::rename_variable(prompt, name, slot.name)?,
                ),
            });
        }
        let at = map.origin.map_or(site, |dict| dict.site());
        let code = prompt_edits::value_for(name, at, map.origin)
            .or_else(|| variable.is_placeholder.then(|| "[]".into()))?;
        let edit = match (map.origin, passage.call) {
            (Some(dict), _) => edit::add_entry(dict, name, &code),
            (_, Some(call)) if call.site == site => {
                edit::add_argument(call, &format!("{name}={code}"))
            }
            _ => None,
        };
        Some((format!("Supply `{name}`"), vec![edit?]))
    };
    let fix = missing.iter().map(supply).collect::<Option<Vec<_>>>().map(|parts| {
        let (titles, edits): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        Fix::guess(titles.join("; "), edits.into_iter().flatten())
    });
    let names = listed(missing.iter().map(|it| &it.name));
    let message =
        format!("The prompt needs {names}, but its input has only {}", listed(map.names()));
    let mut finding = cx.report(
        "prompt-variable-not-supplied",
        site,
        message.replace("has only nothing", "is empty"),
    );
    for variable in &missing {
        finding.related(variable.site, format!("`{}` is needed here", variable.name));
    }
    if missing.iter().any(|it| misnamed(map, &it.name, missing.len()).is_some()) {
        finding.pattern("FAN");
    }
    finding.fix(fix);
}

fn escape_all(prompt: &Prompt, variables: &[&Variable]) -> Option<Fix> {
    let mut edits = Vec::new();
    for template in prompt.texts.iter().filter_map(|text| Template::of(text.value)) {
        for field in template::parse(&template.text) {
            if variables
                .iter()
                .any(|it| field.kind == template::FieldKind::Variable(it.name.clone()))
            {
                edits.extend(prompt_edits::escape(&template, field.range)?);
            }
        }
    }
    Some(Fix::guess("Double the braces", edits))
}

pub fn lacking_key<'a>(
    cx: &Context<'a>,
    passage: &Passage<'a>,
    arrival: &Arrival<'a>,
    map: &Map<'a>,
    key: &str,
) {
    let Some(site) = site_of(passage, map) else { return };
    let needs = if let Step::ReadyMade(chain) = &arrival.step { &chain.needs[..] } else { &[] };
    let only = || {
        map.slots
            .iter()
            .exactly_one()
            .ok()
            .filter(|it| !needs.is_empty() && !needs.contains(&it.name))
            .map(|it| &**it)
    };
    let is_prompt_input =
        |slot: &&Slot| passage.prompts().any(|(_, prompt)| prompt.variable(slot.name).is_some());
    let fix = match misnamed(map, key, 1).or_else(only).filter(|it| !is_prompt_input(it)) {
        Some(slot) => slot
            .entry
            .and_then(|it| edit::rename_key(it.key_site, key))
            .map(|it| Fix::guess(format!("Rename `{}` to `{key}`", slot.name), [it])),
        None => {
            let code = only().and_then(|it| it.entry).filter(|it| {
                key == "input" && it.site.expression().is_some_and(|it| it.is_name_expr())
            });
            let code = code
                .map(|it| it.site.text().to_owned())
                .or_else(|| (key == "chat_history").then(|| "[]".into()));
            code.zip(map.origin)
                .and_then(|(code, dict)| edit::add_entry(dict, key, &code))
                .map(|it| Fix::guess(format!("Supply `{key}`"), [it]))
        }
    };
    cx.report(
        "chain-key-mismatch",
        site,
        format!("A step needs the key `{key}`, but its input has {}", listed(map.names())),
    )
    .related(arrival.value.site(), "it is needed here")
    .fix(fix);
}

/// A key that is read from a chain's result, which does not have it.
fn unknown_output_keys<'a>(cx: &Context<'a>, passages: &[Passage<'a>]) {
    let is_closed = |it: &&Passage| {
        it.output.map().is_some_and(|map| !map.is_open)
            && it.call.is_some_and(|call| call.name.ends_with("invoke"))
    };
    let closed = passages.iter().filter(is_closed).collect_vec();
    for event in cx.events().take_while(|_| !closed.is_empty()) {
        let EventKind::Item { owner, key } = event.kind else { continue };
        let Some(call) = owner.call().filter(|_| {
            !event.trail.expects("KeyError")
                && !event.trail.has_tested(owner)
                && !owner.has_escaped()
        }) else {
            continue;
        };
        let map = closed
            .iter()
            .find(|it| it.call.is_some_and(|it| std::ptr::eq(it, call)))
            .and_then(|it| it.output.map());
        let Some((map, name)) = map.zip(key.str()).filter(|(map, name)| map.lacks(name)) else {
            continue;
        };
        if cx
            .events()
            .any(|it| matches!(it.kind, EventKind::SetItem { owner: other, .. } if other == owner))
        {
            continue;
        }
        const ANSWERS: [&str; 6] = ["answer", "result", "output", "text", "response", "content"];
        let answer =
            || map.names().filter(|it| ANSWERS.contains(it) && ANSWERS.contains(&name)).last();
        let sources = || map.names().find(|it| *it == "context" && name.contains("document"));
        let meant = nearest(name, map.names())
            .or_else(answer)
            .or_else(sources)
            .filter(|_| event.site.contains(key.site()));
        let fix = meant.and_then(|meant| {
            Some(Fix::guess(format!("Read `{meant}`"), [edit::rename_key(key.site(), meant)?]))
        });
        cx.report(
            "chain-key-mismatch",
            event.site,
            format!("The chain's result has no key `{name}`, only {}", listed(map.names())),
        )
        .pattern("FDA")
        .related(call.site, "it is run here")
        .fix(fix);
    }
}
