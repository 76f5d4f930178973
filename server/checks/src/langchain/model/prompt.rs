//! A prompt template, read from the calls that built it.

use itertools::Itertools;
use selfheal_python::ast::Operator;
use selfheal_python::flow::{Argument, Call, Item, Kind, Site, Trail, Value};

use super::template::{self, FieldKind, Template};

const MESSAGE: &str = "langchain_core.BaseMessage";
const MESSAGE_TEMPLATES: [(&str, &str); 3] = [
    ("langchain_core.SystemMessagePromptTemplate", "system"),
    ("langchain_core.HumanMessagePromptTemplate", "human"),
    ("langchain_core.AIMessagePromptTemplate", "ai"),
];

/// A prompt of more parts than this is not read to its end.
const MAX_PARTS: usize = 400;

#[derive(Default)]
pub struct Prompt<'a> {
    pub variables: Vec<Variable<'a>>,
    pub texts: Vec<Text<'a>>,
    /// The message objects in it, which are never formatted, with their contents.
    pub messages: Vec<(&'a Call<'a>, Template<'a>)>,
    /// The list that its messages were given in.
    pub list: Option<Value<'a>>,
    pub partials: Vec<&'a str>,
    /// Whether it may have more variables than are listed.
    pub is_open: bool,
    /// Whether it may have more partial values than are listed.
    pub may_be_filled: bool,
    parts: usize,
}

#[derive(Clone)]
pub struct Variable<'a> {
    pub name: String,
    pub site: Site<'a>,
    /// Whether it takes a list of messages.
    pub is_placeholder: bool,
    pub is_required: bool,
    /// Whether it follows a LaTeX command, and so is likely no variable at all.
    pub is_latex: bool,
    /// The choice of templates that it comes from, and the one of them that needs it.
    pub branch: Option<(Value<'a>, Value<'a>)>,
}

impl<'a> Variable<'a> {
    /// Whether the way here may go with a branch that chose another template.
    pub fn may_be_avoided(&self, trail: Trail<'a>) -> bool {
        self.branch.is_some_and(|(choice, own)| {
            trail.is_conditional_since(choice.trail()) || !choice.options_at(trail).contains(&own)
        })
    }
}

/// A string that is formatted.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    pub value: Value<'a>,
    /// The expression that gives it to the prompt.
    pub site: Site<'a>,
    pub role: &'a str,
}

impl<'a> Prompt<'a> {
    pub fn of(value: Value<'a>) -> Self {
        let mut prompt = Self::default();
        prompt.add(value, value.site(), true);
        prompt
    }

    pub fn is_built_by(call: &Call) -> bool {
        let result = call.result();
        result.is_some_and(|it| {
            it.is("langchain_core.BasePromptTemplate")
                || it.is("langchain_core.BaseMessagePromptTemplate")
        }) && call.receiver.is_none_or(|it| matches!(it.kind(), Kind::LibraryClass(_)))
            && result.is_some_and(|it| it.site() == call.site)
    }

    pub fn variable(&self, name: &str) -> Option<&Variable<'a>> {
        self.variables.iter().find(|it| it.name == name)
    }

    /// The variables that an input must supply.
    pub fn required(&self) -> Vec<&Variable<'a>> {
        let is_needed = |it: &&Variable| {
            it.is_required && !self.may_be_filled && !self.partials.contains(&it.name.as_str())
        };
        self.variables.iter().filter(is_needed).unique_by(|it| &it.name).collect()
    }

    /// Adds a template, a message, a list of them, or anything that can stand for one.
    fn add(&mut self, value: Value<'a>, site: Site<'a>, is_certain: bool) {
        self.parts += 1;
        let known = self.variables.len();
        let pair = value.items().and_then(|parts| {
            Some((parts.first()?.str()?, value.list()?.entries().get(1).copied()?))
        });
        let role = value
            .get("role")
            .and_then(Value::str)
            .zip(value.dict().and_then(|it| it.get("content")));
        match value.kind() {
            _ if self.parts > MAX_PARTS => self.is_open = true,
            Kind::Text(_) => self.add_text("human", value, site, is_certain),
            Kind::List(_) if let Some((role, text)) = pair => {
                self.add_text(role, text.value, text.site, is_certain)
            }
            Kind::Dict(_) if let Some((role, text)) = role => {
                self.add_text(role, text.value, text.site, is_certain)
            }
            Kind::Binary(left, Operator::Add, right) => {
                [*left, *right].into_iter().for_each(|part| {
                    if part.list().is_some() {
                        self.add_list(part, is_certain)
                    } else {
                        self.add(part, part.site(), is_certain)
                    }
                });
            }
            Kind::Call(call) if self.add_call(value, call, is_certain).is_some() => {
                // The branch that builds it may go with the one that chose its text.
                self.variables[known..]
                    .iter_mut()
                    .filter(|it| it.may_be_avoided(call.trail))
                    .for_each(|it| it.is_required = false);
            }
            _ => self.is_open |= !value.is(MESSAGE),
        }
    }

    fn add_list(&mut self, messages: Value<'a>, is_certain: bool) {
        self.list = self.list.or(Some(messages));
        self.is_open |= messages.list().is_none_or(|list| list.is_open());
        for Item { value, site, is_certain: is_there } in
            messages.list().map(|it| it.entries()).unwrap_or_default()
        {
            self.add(value, site, is_certain && is_there);
        }
    }

    fn add_call(&mut self, value: Value<'a>, call: &'a Call<'a>, is_certain: bool) -> Option<()> {
        if value.is(MESSAGE) {
            let content = call.argument(0, "content").filter(|_| call.function.is_none());
            self.messages
                .extend(content.and_then(|it| Template::of(it.value)).map(|text| (call, text)));
            return Some(());
        }
        if call.is_method("langchain_core.BasePromptTemplate", &["partial"]) {
            self.partials.extend(call.arguments.iter().filter_map(|it| it.name()));
            self.may_be_filled |= call.is_open();
            self.add(call.receiver?, call.site, is_certain);
            return Some(());
        }
        let format = template_format(call);
        let is_library_class =
            matches!(call.receiver.unwrap_or(call.callee).kind(), Kind::LibraryClass(_));
        if call.is_open()
            || !is_library_class
            || format.is_some_and(|it| it.value.str() != Some("f-string"))
        {
            return None;
        }
        if let Some(partials) = call.keyword("partial_variables") {
            let dict = partials.value.dict();
            self.partials
                .extend(dict.iter().flat_map(|it| it.entries()).filter_map(|it| it.name()));
            self.may_be_filled |= dict.is_none_or(|it| it.is_open());
        }
        let role =
            MESSAGE_TEMPLATES.iter().find(|(class, _)| value.is(class)).map(|(_, role)| *role);
        let is_chat = value.ty().class()?.name() == "ChatPromptTemplate";
        let is_plain = value.ty().class()?.name() == "PromptTemplate";
        match (call.name, call.receiver) {
            ("from_template", _) if is_chat || is_plain || role.is_some() => {
                let text = call.argument(0, "template")?;
                self.add_text(role.unwrap_or("human"), text.value, text.site, is_certain);
            }
            ("from_messages", _) | (_, None) if is_chat => {
                self.add_list(call.argument(0, "messages")?.value, is_certain)
            }
            (_, None) if is_plain => {
                let text = call.keyword("template")?;
                self.add_text("human", text.value, text.site, is_certain);
            }
            (_, None) if value.ty().class()?.name() == "FewShotPromptTemplate" => {
                // A selector may read any key.
                self.is_open |= call.keyword("example_selector").is_some();
                self.may_be_filled |= call.keyword("input_variables").is_none();
                for text in ["prefix", "suffix"].iter().filter_map(|it| call.keyword(it)) {
                    self.add_text("human", text.value, text.site, is_certain);
                }
            }
            (_, None) if value.is("langchain_core.FewShotChatMessagePromptTemplate") => {
                call.keyword("examples")?;
            }
            (_, None) if role.is_some() => {
                self.add(call.keyword("prompt")?.value, call.site, is_certain)
            }
            (_, None) if value.is("langchain_core.MessagesPlaceholder") => {
                let name = call.argument(0, "variable_name")?;
                let is_optional =
                    call.keyword("optional").is_some_and(|it| it.value.truth() != Some(false));
                self.add_placeholder(name.value.str()?, name.site, is_certain && !is_optional);
            }
            _ => return None,
        }
        Some(())
    }

    fn add_placeholder(&mut self, name: &str, site: Site<'a>, is_required: bool) {
        self.variables.push(Variable {
            name: name.into(),
            site,
            is_placeholder: true,
            is_required,
            is_latex: false,
            branch: None,
        });
    }

    fn add_text(&mut self, role: &'a str, text: Value<'a>, site: Site<'a>, is_certain: bool) {
        if role == "placeholder" {
            match text.str().and_then(|it| it.strip_prefix('{')?.strip_suffix('}')) {
                Some(name) => self.add_placeholder(name, site, false),
                None => self.is_open = true,
            }
            return;
        }
        let is_one = text.options().count() == 1;
        let is_branch = matches!(text.kind(), Kind::Either { is_branch: true, .. });
        for value in text.options() {
            self.texts.push(Text { value, site, role });
            let Some(template) = Template::of(value) else {
                self.is_open = true;
                continue;
            };
            self.is_open |= template.text.contains(template::HOLE);
            for field in template::parse(&template.text) {
                let FieldKind::Variable(name) = field.kind else {
                    self.is_open = true;
                    continue;
                };
                self.variables.push(Variable {
                    name,
                    site: template.site(&field.range),
                    is_placeholder: false,
                    is_required: is_certain && (is_one || is_branch),
                    is_latex: follows_latex(&template.text[..field.range.start]),
                    branch: (!is_one).then_some((text, value)),
                });
            }
        }
    }
}

/// Whether a text ends in `\name`, in `^` or `_`, or in an earlier argument of such a command.
fn follows_latex(before: &str) -> bool {
    let command = match before.strip_suffix('}') {
        Some(rest) => rest.rsplit_once('{').map_or("", |(command, _)| command),
        None => before,
    };
    let stem = command.trim_end_matches(|it: char| it.is_ascii_alphabetic());
    command.ends_with('^') || stem.len() < command.len() && stem.ends_with(['\\', '\u{c}', '\u{8}'])
}

/// The `template_format` of a call that builds a prompt, which some builders take by position.
pub fn template_format<'c, 'a>(call: &'c Call<'a>) -> Option<&'c Argument<'a>> {
    let parameters = call.function.iter().flat_map(|it| &it.summary.parameters).skip(1);
    let position =
        parameters.take_while(|it| it.takes_position()).position(|it| it.name == "template_format");
    call.argument(position.unwrap_or(usize::MAX), "template_format")
}
