//! A run's context and config, read in a way that their shape does not allow.

use selfheal_python::flow::{Kind, Value};
use selfheal_rules::Severity;

use super::context::{schema, settings};
use crate::langgraph::edits::read_key;
use crate::langgraph::model::{Access, Compiled, Model, Read, Schema, Supply};
use crate::{Context, Fix, edit, usage};

/// The keys of a config that stay at its top.
const CONFIG_KEYS: [&str; 8] = [
    "callbacks",
    "configurable",
    "max_concurrency",
    "metadata",
    "recursion_limit",
    "run_id",
    "run_name",
    "tags",
];

/// `context-misread`
pub fn check<'a>(cx: &Context<'a>, model: &Model<'a>) {
    for (compiled, part) in model.all_parts() {
        for (owner, read) in part.run.events.iter().filter_map(Read::of) {
            let problem = match part.supply(cx.flow, owner) {
                Some(Supply::Config) if read.access == Access::Item => {
                    top_of_config(model, compiled, &read)
                }
                Some(Supply::Context) if !part.doubts(owner, read.trail) => {
                    schema(cx, model, compiled)
                        .and_then(|(it, _)| wrong_access(model, compiled, &it, &read))
                }
                _ => None,
            };
            let Some((message, code)) = problem else { continue };
            let fix =
                code.map(|it| Fix::guess(format!("Read `{it}`"), [edit::replace(read.site, it)]));
            let is_silent =
                read.get.is_some() && part.supply(cx.flow, owner) == Some(Supply::Config);
            cx.report("context-misread", read.site, message)
                .severity(if is_silent { Severity::Warning } else { Severity::Error })
                .fix(fix);
        }
    }
}

/// A run moves every setting of the caller's own into `configurable`.
fn top_of_config<'a>(
    model: &Model<'a>,
    compiled: &Compiled<'a>,
    read: &Read<'a>,
) -> Option<(String, Option<String>)> {
    let is_given =
        model.siblings(compiled).filter_map(settings).flatten().any(|it| it.name == read.name);
    if CONFIG_KEYS.contains(&read.name)
        || !(is_given
            || read.is_subscript()
                && read.trail.branches().next().is_none()
                && !read.trail.is_in_try())
    {
        return None;
    }
    let config = read.owner_site()?.text();
    // `config.get("configurable", {}).get(name) or config.get(name)`
    read.site.statement().filter(|it| !read.site.at(*it).text().contains("configurable"))?;
    let mut lines = read.site.function().into_iter().flat_map(|it| read.site.at(it).text().lines());
    if lines.any(|it| it.contains("configurable") && usage::mentions(it, read.name) > 0) {
        return None;
    }
    let inner = read_key(config, Access::Item, read.site, "configurable");
    let message =
        format!("`{}` is under `configurable`, and not at the top of the config", read.name);
    Some((message, Some(read.site.text().replacen(config, &inner, 1))))
}

fn wrong_access<'a>(
    model: &Model<'a>,
    compiled: &Compiled<'a>,
    schema: &Schema<'a>,
    read: &Read<'a>,
) -> Option<(String, Option<String>)> {
    let class = schema.class.filter(|it| {
        !schema.is_open && ["__getitem__", "get"].iter().all(|name| it.member(name).is_none())
    })?;
    // Only a dictionary is turned into the declared class.
    let given =
        model.siblings(compiled).filter_map(|it| it.call.keyword("context")).map(|it| it.value);
    let is_other =
        |it: Value| matches!(it.kind(), Kind::Instance(other, _) if other.site != class.site);
    let key = schema.key(read.name).filter(|_| !given.into_iter().any(is_other))?.name;
    let problem = match (schema.access, read.access) {
        (Access::Attribute, Access::Item) => "an object, so it has no item",
        (Access::Item, Access::Attribute) => "a dictionary, so it has no attribute",
        _ => return None,
    };
    let code = read.owner_site().map(|it| read_key(it.text(), schema.access, read.site, key));
    Some((format!("A `{}` is {problem} `{key}`", schema.name), code))
}
