//! `pre-v1-openai-api`: the interface that version 1 of the OpenAI SDK removed.

use itertools::Itertools;
use selfheal_python::ast::{Expr, ExprCall, Stmt};
use selfheal_python::library::Resolved;
use selfheal_python::syntax::{dotted, string_literal};
use selfheal_python::{Ranged, TextRange};
use selfheal_rules::Severity;

use super::distributions::release_of;
use super::old_replies::attribute_reads;
use super::replacement::replacement;
use super::scan::Scan;
use crate::{Edit, Finding, Fix};

const CHECK: &str = "pre-v1-openai-api";

/// Each old class, and the resource that has its methods now. They still exist, only to raise.
const RESOURCES: &[(&str, Option<&str>)] = &[
    ("Audio", Some("audio")),
    ("ChatCompletion", Some("chat.completions")),
    ("Completion", Some("completions")),
    ("Customer", None),
    ("Deployment", None),
    ("Edit", None),
    ("Embedding", Some("embeddings")),
    ("Engine", Some("models")),
    ("ErrorObject", None),
    ("File", Some("files")),
    ("FineTune", Some("fine_tuning.jobs")),
    ("FineTuningJob", Some("fine_tuning.jobs")),
    ("Image", Some("images")),
    ("Model", Some("models")),
    ("Moderation", Some("moderations")),
];

const METHODS: &[(&str, &str)] = &[
    ("audio.transcribe", "audio.transcriptions.create"),
    ("audio.translate", "audio.translations.create"),
    ("files.download", "files.content"),
    ("images.create", "images.generate"),
    ("images.create_edit", "images.edit"),
];

const KEYWORDS: &[(&str, &str)] = &[
    ("deployment_id", "model"),
    ("engine", "model"),
    ("headers", "extra_headers"),
    ("request_timeout", "timeout"),
];

/// What a call once took, and only a client takes now.
const CLIENT_OPTIONS: &[&str] = &["api_base", "api_key", "api_type", "api_version", "organization"];

/// Whether this check reports a path, so that no other should.
pub fn is_old_symbol(path: &str) -> bool {
    path.strip_prefix("openai.")
        .is_some_and(|name| name == "error" || RESOURCES.iter().any(|(old, _)| *old == name))
}

pub fn check(scan: &Scan) -> Vec<Finding> {
    let is_openai = |it: &Expr| {
        it.is_attribute_expr()
            && scan.imports.path_of(it).is_some_and(|it| it.starts_with("openai."))
    };
    let uses = scan.expressions(|it| is_openai(it) && !scan.imports.is_guarded(it));
    if uses.is_empty()
        || !matches!(scan.project.library.resolve("openai.OpenAI"), Resolved::Class(_))
    {
        return Vec::new();
    }
    let release = release_of(scan.project, "openai");
    let report = |expr: &Expr| {
        let (path, attribute) = (scan.imports.path_of(expr)?, expr.as_attribute_expr()?);
        match path.split('.').collect_vec()[..] {
            [_, "api_base"] if attribute.ctx.is_store() => Some(base_url(scan, expr, &release)),
            [_, "error", name] => {
                let new = replacement(scan.project, "openai.error", name)
                    .filter(|it| it.module == "openai");
                let advice = new.iter().map(|new| format!("; use `{}`", new.path())).join("");
                let mut finding =
                    scan.finding(CHECK, expr, format!("{release} has no `openai.error`{advice}"));
                finding.fix(new.and_then(|new| {
                    let (module, mut edits) = sdk(scan, expr)?;
                    edits.push(scan.replace(expr, format!("{module}.{}", new.name)));
                    Some(Fix {
                        safe: new.is_certain,
                        ..Fix::safe(format!("Use `{}`", new.path()), edits)
                    })
                }));
                Some(finding)
            }
            [_, class, method] if attribute.ctx.is_load() => {
                let (_, resource) = RESOURCES.iter().find(|(old, _)| *old == class)?;
                let plain = method.strip_prefix('a').unwrap_or(method);
                let new = resource.map(|resource| format!("{resource}.{plain}"));
                let new = new
                    .map(|new| METHODS.iter().find(|it| it.0 == new).map_or(new, |it| it.1.into()));
                let advice = new.iter().map(|new| format!("; use `{new}`")).join("");
                let message = format!(
                    "`openai.{class}` was removed in version 1, and raises in {release}{advice}"
                );
                let mut finding = scan.finding(CHECK, expr, message);
                // What stands in for a removed class raises only when it is called.
                if resource.is_none() && call_of(scan, expr).is_none() {
                    finding.severity(Severity::Hint);
                }
                finding.fix(new.and_then(|new| migration(scan, expr, &new, plain != method)));
                Some(finding)
            }
            _ => None,
        }
    };
    uses.into_iter().filter_map(report).collect()
}

fn base_url(scan: &Scan, target: &Expr, release: &str) -> Finding {
    let message = format!("{release} ignores `openai.api_base`; set `openai.base_url`");
    let mut finding = scan.finding(CHECK, target, message);
    let assignment = scan.site(target).statement().and_then(Stmt::as_assign_stmt);
    finding.fix(assignment.zip(target.as_attribute_expr()).map(|(assignment, target)| {
        let mut edits = vec![scan.replace(&target.attr, "base_url")];
        // The module's client puts no slash between this address and a path.
        let text = scan.text(&*assignment.value);
        edits.extend(match string_literal(&assignment.value) {
            Some(address) if address.ends_with('/') => None,
            Some(address) => Some(
                scan.replace(&*assignment.value, text.replace(address, &format!("{address}/"))),
            ),
            None => None,
        });
        Fix::guess("Set `openai.base_url`", edits)
    }));
    finding
}

/// How the file spells the `openai` module, and the import that it may need for that.
fn sdk(scan: &Scan, within: &Expr) -> Option<(String, Vec<Edit>)> {
    let root =
        std::iter::successors(Some(within), |it| Some(&*it.as_attribute_expr()?.value)).last()?;
    if scan.imports.path_of(root)? == "openai" {
        return Some((dotted(root)?.into(), Vec::new()));
    }
    scan.import(within, "openai", "")
}

fn migration(scan: &Scan, callee: &Expr, method: &str, is_async: bool) -> Option<Fix> {
    let call = call_of(scan, callee)?;
    let (module, mut edits) = sdk(scan, callee)?;
    let mut options = Vec::new();
    for keyword in &call.arguments.keywords {
        let Some(name) = &keyword.arg else { continue };
        if let Some((_, new)) = KEYWORDS.iter().find(|(old, _)| *old == name.as_str()) {
            call.arguments.find_keyword(new).is_none().then_some(())?;
            edits.push(scan.replace(name, *new));
        } else if CLIENT_OPTIONS.contains(&name.as_str()) {
            let option = match name.as_str() {
                "api_type" | "api_version" => return None,
                "api_base" => "base_url",
                same => same,
            };
            options.push(format!("{option}={}", scan.text(&keyword.value)));
            edits.push(scan.remove_keyword(call, keyword)?);
        }
    }
    if method.starts_with("audio.") {
        let names = call.arguments.args.iter().zip(["model=", "file="]);
        edits
            .extend(names.map(|(value, name)| scan.replace(TextRange::empty(value.start()), name)));
    }
    let needs_client = is_async || !options.is_empty();
    let key = format!("{module}.api_key");
    if needs_client
        && scan.file.text().contains(&key)
        && call.arguments.find_keyword("api_key").is_none()
    {
        options.push(format!("api_key={key}"));
    }
    let class = if is_async { "AsyncOpenAI" } else { "OpenAI" };
    let client =
        if needs_client { format!(".{class}({})", options.join(", ")) } else { String::new() };
    edits.push(scan.replace(callee, format!("{module}{client}.{method}")));
    edits.extend(attribute_reads(scan, call));
    Some(Fix { safe: !needs_client, ..Fix::safe(format!("Call `{method}`"), edits) })
}

fn call_of<'a>(scan: &Scan<'_, 'a>, callee: &Expr) -> Option<&'a ExprCall> {
    let is_it = |it: &Expr| it.as_call_expr().is_some_and(|it| it.func.range() == callee.range());
    scan.expressions(is_it).first()?.as_call_expr()
}
