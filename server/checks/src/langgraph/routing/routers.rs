//! What routers return.

use itertools::Itertools;
use selfheal_python::flow::{EventKind, Kind};
use selfheal_python::syntax;
use selfheal_rules::Severity;

use crate::langgraph::edits::spell;
use crate::langgraph::model::{END, Graph, Model, Outcome, PathMap, Router, Target, Targets};
use crate::wording::{listed, nearest};
use crate::{Context, Edit, Fix, edit, usage};

/// `router-value-missing-from-path-map`
pub fn missing_from_map<'a>(cx: &Context<'a>, model: &Model<'a>) {
    for (graph, router) in model.routers() {
        let Some(map) = router.map.as_ref().filter(|it| !it.is_open && !it.paths.is_empty()) else {
            continue;
        };
        // Bound arguments, or the node that it follows, may rule some of its branches out.
        let function = |it: &Router<'a>| it.action.as_ref().map(|it| it.function.site);
        let is_covered_elsewhere = |name: &str| {
            let others = model.routers().map(|(_, it)| it).filter(|it| function(it).is_some());
            let mut others = others.filter(|it| function(it) == function(router));
            others.any(|it| it.map.as_ref().is_none_or(|it| it.is_open || it.get(name).is_some()))
        };
        let declared = declared_values(cx, graph, router).unwrap_or_default();
        let named =
            router.returns.known.iter().chain(&declared.known).filter(|it| it.send.is_none());
        let missing = named.filter(|it| {
            map.get(it.name).is_none()
                && !is_covered_elsewhere(it.name)
                && !is_optional(map, it.name)
        });
        let missing = missing.copied().unique_by(|it| it.name).collect_vec();
        let Some(first) = missing.first() else { continue };
        let (site, place) = match map.argument {
            Some(argument) => (argument.site, "the path map"),
            None => (first.site, "its `Literal` annotation"),
        };
        let names = listed(missing.iter().map(|it| Target::label(it.name)));
        let message = format!(
            "The router can return {names}, which {place} lacks, so that branch raises `KeyError`"
        );
        let mut finding = cx.report("router-value-missing-from-path-map", site, message);
        for target in missing.iter().filter(|it| it.site != site) {
            finding.related(target.site, "It is returned here");
        }
        // A router that follows several nodes is given, at each, only the paths that it takes there.
        let is_reused = graph.routers.iter().any(|it| {
            let keys = |map: &PathMap<'a>| map.paths.iter().map(|(key, _)| *key).collect_vec();
            function(it) == function(router)
                && it.map.as_ref().is_some_and(|it| keys(it) != keys(map))
        });
        let mut before = graph.node(router.from.name).into_iter().flat_map(|it| it.writes());
        let is_steered = before.any(|write| {
            write.value.str().is_some()
                && router.action.as_ref().is_some_and(|it| it.reads_key(write.name))
        });
        if is_reused && is_steered && missing.iter().all(|it| graph.node(it.name).is_some()) {
            finding.severity(Severity::Hint);
        }
        finding.fix(mend(graph, router, map, &missing));
    }
}

/// Whether the map gets the path on another branch, by a setting that the router will heed too.
fn is_optional(map: &PathMap, name: &str) -> bool {
    let Some(given) = map.argument.map(|it| it.site) else { return false };
    let body = given.function().map_or(&given.file.body[..], |it| &it.body);
    let mut is_found = false;
    syntax::each_statement(body, |stmt| {
        let text = given.at(stmt).text();
        let is_about_map =
            text.starts_with(given.text()) && usage::mentions(text, given.text()) > 0;
        if is_about_map && given.at(stmt).statements().iter().any(|it| it.is_if_stmt()) {
            is_found |= usage::mentions(text, name) > 0 || name == END && text.contains("END");
        }
        !syntax::is_definition(stmt)
    });
    is_found
}

/// The members of a field's `Literal` type, if this router alone decides by it and returns it as is.
fn declared_values<'a>(
    cx: &Context<'a>,
    graph: &Graph<'a>,
    router: &Router<'a>,
) -> Option<Targets<'a>> {
    let action = router.action.as_ref()?;
    let [outcome] = &action.outcomes[..] else { return None };
    let key = graph
        .key(action.key_of(outcome.value)?)
        .filter(|_| outcome.value.options().count() == 1)?;
    let readers = graph
        .routers
        .iter()
        .filter(|it| it.action.as_ref().is_none_or(|it| it.reads_key(key.name)));
    // A node that always sets the key leaves nothing of what others wrote.
    let before = graph.node(router.from.name).filter(|node| {
        let sets = |it: &Outcome| it.write(key.name).is_some();
        node.action.as_ref().is_some_and(|it| it.outcomes.iter().all(sets))
    });
    let writes = graph.writes().filter(|(node, _)| before.is_none_or(|it| std::ptr::eq(it, *node)));
    let mut written = writes.filter(|(_, it)| it.name == key.name).map(|(_, it)| it.value);
    let is_alone = readers.count() == 1 && graph.nodes.iter().all(|it| it.jumps().known.is_empty());
    let mut declared =
        Targets::of_literal(cx.flow, key.field?.annotation, outcome.site).filter(|_| is_alone)?;
    // Where the nodes write only known values, the others never occur.
    let known = written.try_fold(Vec::new(), |all, it| {
        Some([all, it.options().map(|it| it.str()).collect::<Option<Vec<_>>>()?].concat())
    });
    declared
        .known
        .retain(|it| known.as_ref().is_none_or(|all| all.is_empty() || all.contains(&it.name)));
    Some(declared)
}

fn mend<'a>(
    graph: &Graph<'a>,
    router: &Router<'a>,
    map: &PathMap<'a>,
    missing: &[Target<'a>],
) -> Option<Fix> {
    let unused = map.paths.iter().map(|(key, _)| *key).filter(|it| !router.returns.has(it));
    let unused = unused.filter(|_| !router.returns.is_open).collect_vec();
    let (mut edits, mut added, mut safe) = (Vec::new(), Vec::new(), true);
    for target in missing {
        let leads_there =
            unused.iter().copied().find(|it| map.get(it).is_some_and(|it| it.name == target.name));
        let is_node = target.name == END || graph.node(target.name).is_some();
        let words: &[&str] = match target.name {
            "True" => &["true", "yes"],
            "False" => &["false", "no"],
            _ => &[],
        };
        let spelt = unused.iter().copied().find(|it| words.contains(&it.to_lowercase().as_str()));
        let meant = leads_there.or(spelt).or_else(|| {
            let only = (missing.len() == 1).then(|| unused.iter().copied().exactly_one().ok());
            nearest(target.name, unused.iter().copied()).or(only.flatten()).filter(|_| !is_node)
        });
        safe &= is_node;
        match meant {
            Some(key) => edits.extend(rename(map, key, *target)?),
            None if is_node => added.push((target.name, target.name)),
            None if target.name.eq_ignore_ascii_case("end") => added.push((target.name, END)),
            None => return None,
        }
    }
    // Two additions at one place would collide, so the next round makes the second.
    if let Some((key, node)) = added.first().filter(|_| edits.is_empty()) {
        edits.extend(add_path(map, key, node)?);
    }
    Some(Fix { safe, ..Fix::guess("Make the path map and the router agree", edits) })
}

fn rename<'a>(map: &PathMap<'a>, key: &str, returned: Target<'a>) -> Option<Vec<Edit>> {
    let entry = map.argument.and_then(|it| it.value.dict()?.get(key));
    let (site, name) = entry.map_or((returned.site, key), |it| (it.key_site, returned.name));
    site.expression().filter(|it| entry.is_some() || it.is_string_literal_expr())?;
    let (code, import) = spell(site, name)?;
    Some(import.into_iter().chain([edit::replace(site, code)]).collect())
}

fn add_path(map: &PathMap, key: &str, node: &str) -> Option<Vec<Edit>> {
    let Some(argument) = map.argument else {
        let annotation = map.paths.first()?.1.site;
        let literal = annotation.statement()?.as_function_def_stmt()?.returns.as_deref()?;
        let members = annotation.at(&*literal.as_subscript_expr()?.slice);
        let code = format!(", {}", edit::quoted(members, key));
        return (key == node && !members.text().ends_with(','))
            .then(|| vec![edit::replace(members.after(), code)]);
    };
    let site = argument.value.site();
    let ((key_code, first), (node_code, second)) = (spell(site, key)?, spell(site, node)?);
    let part = match argument.value.kind() {
        Kind::Dict(_) if site.expression()?.is_dict_expr() => format!("{key_code}: {node_code}"),
        Kind::List(_) if key == node && site.expression()?.is_list_expr() => node_code,
        Kind::Dict(_) if site.expression()?.is_dict_comp_expr() => {
            let more = format!(", {key_code}: {node_code}}}");
            return Some(
                first.or(second).into_iter().chain([edit::wrap(site, "{**", &more)]).collect(),
            );
        }
        _ => return None,
    };
    Some(first.or(second).into_iter().chain([edit::add_part(site, &part)?]).collect())
}

/// `router-returns-non-route`
pub fn non_route<'a>(cx: &Context<'a>, model: &Model<'a>) {
    for (_, router) in model.routers() {
        let outcomes = router.action.as_ref().map_or(&[][..], |it| &it.outcomes);
        for outcome in outcomes {
            let takes_none = router.map.as_ref().is_some_and(|it| it.is_open);
            let kind = match outcome.value.kind() {
                Kind::Dict(_) => "a dictionary",
                Kind::None if outcomes.len() == 1 && !takes_none => "nothing",
                _ if outcome.command().is_some() => "a `Command`",
                _ => continue,
            };
            let only_goto = outcome.command().and_then(|call| match call.arguments[..] {
                [goto] if goto.name() == Some("goto") => {
                    Some(edit::replace(call.site, goto.site.text()))
                }
                _ => None,
            });
            let message = format!(
                "This router returns {kind}, but a router must return the name of a path or a `Send`"
            );
            cx.report("router-returns-non-route", outcome.site, message)
                .related(router.path.site, "It is used as a router here")
                .fix(only_goto.map(|it| Fix::guess("Return the node's name", [it])));
        }
    }
}

/// `router-reads-wrong-message`
pub fn first_message<'a>(cx: &Context<'a>, model: &Model<'a>) {
    for (graph, router) in model.routers() {
        let is_saved = graph.has_saver();
        let Some(action) = router.action.as_ref().filter(|_| is_saved) else { continue };
        let reads = action.run.events.iter().filter_map(|event| match event.kind {
            EventKind::Item { owner, key } if action.key_of(owner) == Some("messages") => {
                Some((event.site, key))
            }
            _ => None,
        });
        if let Ok((site, index)) = reads.exactly_one()
            && index.int() == Some(0)
        {
            let fix = site.contains(index.site()).then(|| {
                Fix::guess("Read the latest message", [edit::replace(index.site(), "-1")])
            });
            cx.report(
                "router-reads-wrong-message",
                site,
                "Every turn of a thread is routed by the thread's first message",
            )
            .fix(fix);
        }
    }
}
