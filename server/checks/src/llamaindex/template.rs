//! A prompt template: its slots, and what has filled them so far.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use selfheal_python::flow::{Call, Literal, Piece, Site, Value};

use super::calls::{builds, given};
use crate::wording::listed;
use crate::{Edit, edit, usage};

/// A name in braces, however it is spaced and however many braces there are.
static BRACED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(\{+)( *)([A-Za-z_]\w*)( *)\}+").expect("the pattern is valid"));

/// The code in a Jinja template.
static JINJA: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)\{\{.*?\}\}|\{%.*?%\}").expect("the pattern is valid"));

/// The part of a Jinja statement that names its own variables.
static BINDING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\{%[-+ ]*(for [^%]*? in |(set|with) [^=%]*|macro [^%]*)")
        .expect("the pattern is valid")
});

/// The arguments of a template's constructor that fill no slot.
const OPTIONS: &str = "template template_str message_templates prompt_type output_parser metadata \
    template_vars template_var_mappings function_mappings";

#[derive(Default)]
pub struct Template<'a> {
    texts: Vec<Value<'a>>,
    /// Whether it is written in Jinja.
    is_rich: bool,
    /// The names that have a value already.
    filled: Vec<&'a str>,
    /// The name by which a value is given, and the slot that takes it.
    mappings: Vec<(&'a str, &'a str)>,
    /// Whether functions compute slots, for which they may read any value.
    has_functions: bool,
}

impl<'a> Template<'a> {
    pub fn of_text(text: Value<'a>) -> Option<Self> {
        text.pieces().map(|_| Self { texts: vec![text], ..Self::default() })
    }

    pub fn of(value: Value<'a>) -> Option<Self> {
        let call = value.present().call().filter(|call| !call.is_open())?;
        let mut template = if call.is_method("llama_index.BasePromptTemplate", &["partial_format"])
        {
            Self::of(call.receiver?)?
        } else if call.is("llama_index.PromptTemplate") {
            Self::of_text(call.argument(0, "template")?.value)?
        } else if call.is("llama_index.RichPromptTemplate") {
            Self { is_rich: true, ..Self::of_text(call.argument(0, "template_str")?.value)? }
        } else if builds(call, "llama_index.ChatPromptTemplate") {
            let messages = call.argument(0, "message_templates")?.value.items()?;
            Self {
                texts: messages.into_iter().map(content).collect::<Option<_>>()?,
                ..Self::default()
            }
        } else {
            return None;
        };
        template.read_options(call)?;
        Some(template)
    }

    fn read_options(&mut self, call: &Call<'a>) -> Option<()> {
        let names = call.arguments.iter().filter_map(|it| it.name());
        self.filled.extend(names.filter(|name| !OPTIONS.split(' ').any(|it| it == *name)));
        let entries = |name| match given(call, name) {
            Some(mapping) => Some(mapping.value.dict().filter(|it| !it.is_open())?.entries()),
            None => Some(Vec::new()),
        };
        for entry in entries("template_var_mappings")? {
            self.mappings.push((entry.name()?, entry.value.str()?));
        }
        for entry in entries("function_mappings")? {
            self.filled.push(entry.name()?);
            self.has_functions = true;
        }
        (call.positional().count() <= 2).then_some(())
    }

    /// Where its text is written.
    pub fn site(&self) -> Option<Site<'a>> {
        Some(self.texts.last()?.site())
    }

    /// Whether a value that no slot takes is certainly lost.
    pub fn is_plain(&self) -> bool {
        !self.has_functions && self.texts.iter().all(|text| text.text().is_some())
    }

    /// The text, with an ellipsis for each part that is not known.
    fn text(&self) -> String {
        let known = |piece: &Piece<'a>| piece.literal().map_or("…", |it| it.text);
        let one = |text: &Value<'a>| text.pieces().unwrap_or_default().iter().map(known).join("");
        self.texts.iter().map(one).join("\n")
    }

    fn slot_for<'n>(&self, name: &'n str) -> &'n str
    where
        'a: 'n,
    {
        self.mappings.iter().find(|(given, _)| *given == name).map_or(name, |(_, slot)| slot)
    }

    /// Whether a value that is given by this name gets into the text.
    pub fn takes(&self, name: &str) -> bool {
        let (text, slot) = (self.text(), self.slot_for(name));
        if !self.is_rich {
            return text.contains(&format!("{{{slot}}}"));
        }
        let is_separator = |letter: char| !letter.is_alphanumeric() && letter != '_';
        JINJA.find_iter(&text).any(|code| code.as_str().split(is_separator).any(|it| it == slot))
    }

    /// The names in braces that get no value when these are given. A name that is given counts
    /// too if its braces are wrong.
    pub fn unfilled(&self, given: &[&str]) -> Vec<String> {
        let text = self.text();
        let is_filled = |slot: &str| {
            let mut names = given.iter().chain(&self.filled);
            names.any(|name| self.slot_for(name) == slot && self.takes(name))
        };
        // Jinja binds names of its own in loops.
        let is_local = |slot: &str| {
            self.is_rich
                && BINDING.find_iter(&text).any(|it| usage::mentions(it.as_str(), slot) > 0)
        };
        let usual = if self.is_rich { 2 } else { 1 };
        let slots = BRACED.captures_iter(&text).filter(|it| {
            // Prompts quote code, such as `import { Name }`, `prop={name}` and `\begin{name}`.
            let before = &text[..it.get_match().start()];
            let is_code = !self.is_rich && !it[2].is_empty()
                || before.ends_with(['=', '$', '}'])
                || before.trim_end_matches(char::is_alphabetic).ends_with('\\');
            it[1].len() == usual && !is_code || given.contains(&&it[3])
        });
        slots
            .map(|it| it[3].to_owned())
            .unique()
            .filter(|it| !is_filled(it) && !is_local(it))
            .collect()
    }

    fn literals(&self) -> impl Iterator<Item = Literal<'a>> {
        let pieces = self.texts.iter().flat_map(|text| text.pieces().unwrap_or_default());
        pieces.filter_map(Piece::literal).filter(|literal| literal.braces > 0)
    }

    fn spelt(&self, name: &str, literal: Literal) -> String {
        let (count, space) = if self.is_rich { (2, " ") } else { (1, "") };
        let braces = |brace: &str| brace.repeat(count * literal.braces);
        format!("{}{space}{}{space}{}", braces("{"), self.slot_for(name), braces("}"))
    }

    /// Edits that make each `{slot}` in the source take the value that is given as `name`.
    pub fn rename(&self, slot: &str, name: &str) -> Vec<Edit> {
        let in_literal = |literal: Literal<'a>| {
            let found = BRACED.captures_iter(literal.site.text()).filter(|it| &it[3] == slot);
            let edit = |range: std::ops::Range<usize>| {
                // Braces beyond its own close something else, such as JSON.
                let text = &literal.site.text()[range.clone()];
                let spare = text.matches('}').count().saturating_sub(text.matches('{').count());
                edit::replace(
                    literal.site.part(range.start, range.end - spare),
                    self.spelt(name, literal),
                )
            };
            found.filter_map(|it| Some(edit(it.get(0)?.range()))).collect_vec()
        };
        self.literals().flat_map(in_literal).collect()
    }

    /// An edit that puts slots, each with a label, at the start of the last message.
    pub fn prepend(&self, slots: &[(&str, &str)]) -> Option<Edit> {
        let last = self.texts.last()?.pieces()?.first()?.literal();
        let literal = last.filter(|it| it.braces > 0 && !it.text.trim_start().starts_with("{%"))?;
        let before = &literal.site.file.text()[..literal.site.range.start().into()];
        let prefix = before.trim_end_matches(['"', '\'']).trim_end_matches(['f', 'F']);
        let end = if prefix.ends_with(['r', 'R']) { " " } else { "\\n" };
        let line =
            |(label, name): &(&str, &str)| format!("{label}: {}{end}", self.spelt(name, literal));
        Some(edit::replace(literal.site.before(), slots.iter().map(line).join("")))
    }

    pub fn describe(&self) -> String {
        let name_for = |slot: String| {
            self.mappings
                .iter()
                .find(|(_, it)| *it == slot)
                .map_or(slot, |(name, _)| (*name).into())
        };
        let takes = listed(self.unfilled(&[]).into_iter().map(name_for));
        let mut text = format!("**Prompt template**\n\nTakes {takes}.");
        if !self.filled.is_empty() {
            text += &format!(" Has a value for {} already.", listed(self.filled.iter().unique()));
        }
        if self.texts.iter().any(|text| text.text().is_none()) {
            text += " Part of its text is computed, and may take more.";
        }
        text
    }
}

/// The text of a `ChatMessage` or of a pair of role and text.
fn content(message: Value<'_>) -> Option<Value<'_>> {
    let text = match message.call() {
        Some(call) if builds(call, "llama_index.ChatMessage") => call.argument(0, "content")?.value,
        _ => *message.items()?.get(1)?,
    };
    text.pieces().map(|_| text)
}
