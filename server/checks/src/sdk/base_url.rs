//! `wrong-base-url`: an address to which the client's own route cannot be added.

use selfheal_python::flow::{Call, Event, EventKind, Kind, Literal, Piece, Site, Value};

use crate::{Context, Edit, Fix, edit};

/// By what a client adds to its base address.
#[derive(Clone, Copy, PartialEq)]
enum Client {
    /// `/chat/completions` and the like.
    OpenAi,
    /// `/v1/messages`
    Anthropic,
    /// `/api/chat` and the like.
    Ollama,
}

const CLIENTS: &[(&str, Client)] = &[
    ("openai.OpenAI", Client::OpenAi),
    ("openai.AsyncOpenAI", Client::OpenAi),
    ("langchain_openai.BaseChatOpenAI", Client::OpenAi),
    ("langchain_openai.BaseOpenAI", Client::OpenAi),
    ("langchain_openai.OpenAIEmbeddings", Client::OpenAi),
    ("llama_index.llms.openai.OpenAI", Client::OpenAi),
    ("llama_index.llms.openai.OpenAIResponses", Client::OpenAi),
    ("llama_index.embeddings.openai.OpenAIEmbedding", Client::OpenAi),
    ("anthropic.Anthropic", Client::Anthropic),
    ("anthropic.AsyncAnthropic", Client::Anthropic),
    ("langchain_anthropic.ChatAnthropic", Client::Anthropic),
    ("llama_index.llms.anthropic.Anthropic", Client::Anthropic),
    ("langchain_ollama.ChatOllama", Client::Ollama),
    ("langchain_ollama.OllamaLLM", Client::Ollama),
    ("langchain_ollama.OllamaEmbeddings", Client::Ollama),
    ("llama_index.llms.ollama.Ollama", Client::Ollama),
    ("llama_index.embeddings.ollama.OllamaEmbedding", Client::Ollama),
];

const KEYWORDS: [&str; 4] = ["base_url", "api_base", "openai_api_base", "anthropic_api_url"];

/// The end of an address that is wrong, and what belongs in its place.
struct Fault {
    end: String,
    right: &'static str,
    message: String,
}

pub fn check<'a>(cx: &Context<'a>) {
    for event in cx.events() {
        let Some((client, address, site)) = address(event) else { continue };
        for url in address.options().map(default_of) {
            let Some(spelt) = spelling(url) else { continue };
            let Some(fault) = fault(client, &spelt) else { continue };
            // Code that inspects an address may mend it before use.
            let is_inspected = |it: &Event<'a>| matches!(it.kind, EventKind::Test(test) if test != url && test.depends_on(|it| it == url));
            // So may the branch that builds the client go with the one that chose the address.
            let is_paired = || {
                let chose = |it: Value<'a>| !it.is_exact() && url.trail().has_tested(it);
                event.trail.has_tested_any(chose)
            };
            // Or another branch may build the client that the address is meant for.
            let suits_other = |it: &Event<'a>| {
                self::address(it).is_some_and(|(other, given, _)| {
                    given == address
                        && it.trail.excludes(event.trail)
                        && self::fault(other, &spelt).is_none()
                })
            };
            if address.options().count() > 1 && (is_paired() || cx.events().any(is_inspected))
                || cx.events().any(suits_other)
            {
                continue;
            }
            let literal = url.pieces().and_then(|it| it.last()?.literal());
            let fix = mend(cx, (client, url, site), literal, &fault);
            let mut finding = cx.report("wrong-base-url", site, &fault.message);
            if !site.contains(url.site()) {
                finding.related(url.site(), "the address is written here");
            }
            finding.fix(fix.map(|edit| Fix::guess("Correct the address", [edit])));
        }
    }
}

fn address<'a>(event: &Event<'a>) -> Option<(Client, Value<'a>, Site<'a>)> {
    match event.kind {
        EventKind::Call(call) => {
            let argument = KEYWORDS.iter().find_map(|name| call.keyword(name))?;
            Some((client(call)?, argument.value, argument.site))
        }
        EventKind::SetItem { owner, key, value } if owner.external() == Some("os.environ") => {
            // Not `ANTHROPIC_BASE_URL`: other programs read that, and some want `/v1` in it.
            let client = match key.str()? {
                "OPENAI_BASE_URL" | "OPENAI_API_BASE" => Client::OpenAi,
                _ => return None,
            };
            Some((client, value, event.site.at(&*event.site.statement()?.as_assign_stmt()?.value)))
        }
        _ => None,
    }
}

fn client(call: &Call) -> Option<Client> {
    if call.is("langchain.init_chat_model") {
        let named = call.keyword("model_provider").or(call.argument(0, "model"))?.value.text()?;
        return match named.split(':').next()? {
            "openai" => Some(Client::OpenAi),
            "anthropic" => Some(Client::Anthropic),
            "ollama" => Some(Client::Ollama),
            _ => None,
        };
    }
    // Azure's clients inherit from OpenAI's, but lay out their routes differently.
    let known = CLIENTS.iter().find(|(class, _)| call.is(class) && !call.name.contains("Azure"));
    Some(known?.1)
}

/// The default of an environment variable is the address whenever that is not set.
fn default_of(value: Value<'_>) -> Value<'_> {
    match value.kind() {
        Kind::Call(call)
            if matches!(call.callee.external(), Some("os.getenv" | "os.environ.get")) =>
        {
            call.argument(1, "default").map_or(value, |it| it.value)
        }
        _ => value,
    }
}

/// An address that ends in known text, with `*` for its unknown parts.
fn spelling(url: Value) -> Option<String> {
    let pieces = url.pieces()?;
    pieces.last()?.literal()?;
    Some(pieces.iter().map(|it: &Piece| it.literal().map_or("*", |it| it.text)).collect())
}

fn fault(client: Client, url: &str) -> Option<Fault> {
    let trimmed = url.trim_end_matches('/');
    let address = trimmed.split_once("://").map_or(trimmed, |(_, rest)| rest);
    let (host, path) = address.split_at(address.find('/').unwrap_or(address.len()));
    let ending = |routes: &[&'static str]| routes.iter().copied().find(|it| path.ends_with(it));
    let is_ollama = host.ends_with(":11434");
    let (end, right, message) = match client {
        // It is the default of settings that serve several vendors.
        Client::Anthropic if host == "api.openai.com" => return None,
        Client::OpenAi
            if is_ollama && (path.is_empty() || path == "/api" || path.starts_with("/api/")) =>
        {
            (path, "/v1", "Ollama serves OpenAI's API under `/v1`".to_owned())
        }
        Client::OpenAi if host == "api.openai.com" && path.is_empty() => {
            (path, "/v1", "OpenAI's API is under `/v1`".to_owned())
        }
        _ => {
            let route = match client {
                Client::OpenAi => ending(&[
                    "/chat/completions",
                    "/v1/completions",
                    "/v1/embeddings",
                    "/v1/responses",
                ])?
                .trim_start_matches("/v1"),
                Client::Anthropic => ending(&["/v1/messages", "/v1"])?,
                Client::Ollama if is_ollama && path == "/v1" => {
                    let message =
                        "Ollama's own API is not under `/v1`, so every request gets a 404";
                    return Some(Fault {
                        end: url[trimmed.len() - 3..].into(),
                        right: "",
                        message: message.into(),
                    });
                }
                Client::Ollama => ending(&["/api/chat", "/api/generate"])?,
            };
            (route, "", format!("The client adds `{route}` to this address a second time"))
        }
    };
    let end = url[trimmed.len() - end.len()..].into();
    Some(Fault { end, right, message: message + ", so every request gets a 404" })
}

/// Changes the literal, unless other code uses that address too.
fn mend<'a>(
    cx: &Context<'a>,
    (client, url, site): (Client, Value<'a>, Site<'a>),
    literal: Option<Literal<'a>>,
    fault: &Fault,
) -> Option<Edit> {
    let is_other_use = |event: &Event<'a>| match event.kind {
        EventKind::Format(value) | EventKind::Binary { left: value, .. } => value == url,
        EventKind::Call(call) if call.callee.function().is_none() => {
            let is_ours = address(event).is_some_and(|(it, ..)| it == client)
                || call.callee.external().is_some_and(|it| it.starts_with("os."))
                || matches!(call.callee.kind(), Kind::Class(_));
            !is_ours && call.arguments.iter().any(|it| default_of(it.value) == url)
        }
        _ => false,
    };
    let written = literal.filter(|it| it.braces > 0 && it.site.text().ends_with(&fault.end));
    if let Some(Literal { site, .. }) = written.filter(|_| !cx.events().any(is_other_use)) {
        let length = site.text().len();
        return Some(edit::replace(site.part(length - fault.end.len(), length), fault.right));
    }
    let is_short = fault.end.is_empty() && site.expression()?.as_if_expr().is_none();
    is_short.then(|| edit::append(site, &format!(" + {}", edit::quoted(site, fault.right))))
}
