//! What kind of step a value is in a chain.

use selfheal_python::ast::{Expr, Operator};
use selfheal_python::flow::{Call, Function, FunctionNode, Kind, Ty, Value};
use selfheal_python::syntax;

use super::Entry;
use super::ready_made::ReadyMade;

/// Methods that give a runnable which takes and gives what the receiver does.
const WRAPPERS: &[&str] = &[
    "bind",
    "bind_tools",
    "configurable_fields",
    "with_config",
    "with_fallbacks",
    "with_listeners",
    "with_retry",
    "with_types",
];

#[derive(Clone)]
pub enum Step<'a> {
    Sequence(Vec<Value<'a>>),
    /// Each branch gets the whole input. With `keeps_input`, its keys are kept beside theirs.
    Parallel {
        branches: Vec<Entry<'a>>,
        is_open: bool,
        keeps_input: bool,
    },
    /// A runnable, and then `assign` on its output.
    Assigned(Value<'a>, &'a Call<'a>),
    Passthrough,
    Pick(&'a str),
    /// A runnable, and then `pick` on its output.
    Picked(Value<'a>, &'a str),
    Branch(&'a Call<'a>),
    Prompt(Value<'a>),
    ChatModel,
    TextModel,
    /// A model with structured output of this schema, unless that is not what it gives.
    Structured(Option<Value<'a>>),
    /// The same with `include_raw`.
    WithRaw(Value<'a>),
    TextParser,
    /// A parser of JSON with no schema.
    JsonParser,
    /// A parser of text, and the schema of what it gives.
    Parser(Option<Ty<'a>>),
    Retriever,
    Function(Value<'a>, &'a Function<'a>),
    WithHistory(&'a Call<'a>),
    ReadyMade(ReadyMade<'a>),
    Either(Value<'a>),
    Unknown,
}

impl<'a> Step<'a> {
    pub fn of(value: Value<'a>) -> Self {
        let value = value.present();
        let built = match value.kind() {
            Kind::Binary(left, Operator::BitOr, _) if may_define_pipe(*left) => Some(Self::Unknown),
            Kind::Binary(left, Operator::BitOr, right) => Some(Self::Sequence(vec![*left, *right])),
            Kind::Dict(dict) => Some(Self::Parallel {
                branches: Entry::all_in(dict),
                is_open: dict.is_open(),
                keeps_input: false,
            }),
            Kind::Function(function) | Kind::Method(function, _) => {
                Some(Self::Function(value, function))
            }
            Kind::Call(call) => Self::built_by(value, call),
            _ => None,
        };
        built.unwrap_or_else(|| Self::by_type(value))
    }

    fn by_type(value: Value<'a>) -> Self {
        match value.ty() {
            ty if ty.is("langchain_core.BaseChatModel") => Self::ChatModel,
            // `BaseLLM` is often written for any model, chat models included.
            ty if ty.class().is_some_and(|it| it.name() == "BaseLLM") && value.call().is_none() => {
                Self::Unknown
            }
            ty if ty.is("langchain_core.BaseLLM") => Self::TextModel,
            ty if ty.is("langchain_core.BaseRetriever") => Self::Retriever,
            _ if value.options().count() > 1 => Self::Either(value),
            ty if ty.is("langchain_core.BasePromptTemplate") => Self::Prompt(value),
            Ty::Library(class) if class.name() == "StrOutputParser" => Self::TextParser,
            _ => Self::Unknown,
        }
    }

    fn built_by(value: Value<'a>, call: &'a Call<'a>) -> Option<Self> {
        let first = call.positional().next().map(|it| it.value);
        if call.callee.external() == Some("operator.itemgetter") {
            return Some(Self::Pick(first.filter(|_| call.arguments.len() == 1)?.str()?));
        }
        if let Some(receiver) =
            call.receiver.filter(|it| !matches!(it.kind(), Kind::LibraryClass(_)))
        {
            return Self::derived(receiver, call);
        }
        if call.is_method("langchain_core.RunnablePassthrough", &["assign"]) {
            return Some(Self::branches(call, true));
        }
        if call.is("langchain_core.chain") || call.is("langchain_core.RunnableLambda") {
            return Some(Self::of(call.argument(0, "func")?.value));
        }
        let class =
            value.ty().class().filter(|_| value.is_exact() && matches!(value.ty(), Ty::Library(_)));
        let schema = || Some(call.keyword("pydantic_object")?.value.owner_type());
        Some(match class.map(|class| class.name()) {
            Some("RunnableParallel") => Self::branches(call, false),
            Some("RunnablePassthrough") if call.arguments.is_empty() => Self::Passthrough,
            Some("RunnableSequence")
                if !call.is_open() && call.positional().count() == call.arguments.len() =>
            {
                Self::Sequence(call.positional().map(|it| it.value).collect())
            }
            Some("RunnableWithMessageHistory") if !call.is_open() => Self::WithHistory(call),
            Some("RunnableBranch") if !call.is_open() => Self::Branch(call),
            Some("JsonOutputParser") if call.arguments.is_empty() && !call.is_open() => {
                Self::JsonParser
            }
            Some("PydanticOutputParser") => Self::Parser(schema()),
            Some("JsonOutputParser") => Self::Parser(schema().map(|_| Ty::Mapping(&Ty::Unknown))),
            Some("CommaSeparatedListOutputParser" | "NumberedListOutputParser") => {
                Self::Parser(Some(Ty::Many(&Ty::STR)))
            }
            _ => Self::ReadyMade(ReadyMade::of(call)?),
        })
    }

    /// The runnable that a method of another one gives.
    fn derived(receiver: Value<'a>, call: &'a Call<'a>) -> Option<Self> {
        match call.name {
            _ if call.callee.function().is_some() => None,
            "with_structured_output"
                if call.keyword("include_raw").is_some_and(|it| it.value.truth() == Some(true)) =>
            {
                Some(Self::WithRaw(call.argument(0, "schema")?.value))
            }
            "with_structured_output" => {
                let is_raw = call.is_open()
                    || call
                        .keyword("include_raw")
                        .is_some_and(|it| it.value.truth() != Some(false));
                Some(Self::Structured(
                    call.argument(0, "schema").map(|it| it.value).filter(|_| !is_raw),
                ))
            }
            "bind_tools" if receiver.ty().is_unknown() => Some(Self::ChatModel),
            "pipe" if !call.is_open() => Some(Self::Sequence(
                [receiver].into_iter().chain(call.positional().map(|it| it.value)).collect(),
            )),
            "pick" => Some(Self::Picked(receiver, call.argument(0, "keys")?.value.str()?)),
            "assign" => Some(Self::Assigned(receiver, call)),
            name if WRAPPERS.contains(&name) => Some(Self::of(receiver)),
            _ => None,
        }
    }

    /// The branches of `RunnableParallel(...)` or `assign(...)`.
    pub fn branches(call: &'a Call<'a>, keeps_input: bool) -> Self {
        let given = call.positional().next().map(|it| it.value.dict());
        let mut branches = given.flatten().map(Entry::all_in).unwrap_or_default();
        branches.extend(Entry::keywords(call));
        let is_open =
            call.is_open() || given.is_some_and(|dict| dict.is_none_or(|dict| dict.is_open()));
        Self::Parallel { branches, is_open, keeps_input }
    }

    pub fn is_model(&self) -> bool {
        matches!(self, Self::ChatModel | Self::TextModel | Self::Structured(_) | Self::WithRaw(_))
    }

    pub fn is_parser(&self) -> bool {
        matches!(self, Self::TextParser | Self::JsonParser | Self::Parser(_))
    }

    /// The step that gets a runnable's input.
    pub fn first_of(value: Value<'a>) -> Self {
        let first = |step: &Self| {
            if let Self::Sequence(steps) = step {
                steps.first().map(|it| Self::of(*it))
            } else {
                None
            }
        };
        std::iter::successors(Some(Self::of(value)), first).last().unwrap_or(Self::Unknown)
    }
}

/// Whether a value is a parameter of which only the name says that it is a model.
pub fn is_untyped_model(value: Value) -> bool {
    let Kind::Parameter(name @ ("model" | "llm" | "chat_model" | "chat_llm"), function) =
        value.kind()
    else {
        return false;
    };
    let parameter = function.parameters().and_then(|it| it.find(name));
    parameter.is_some_and(|it| it.annotation().is_none()) && !value.is_probed()
}

/// The keys that a function reads from its first parameter, if it does nothing else with it.
pub fn keys_read<'a>(function: &'a Function<'a>, is_bound: bool) -> Option<Vec<&'a str>> {
    let name = function.parameters()?.iter().nth(usize::from(is_bound))?.name().as_str();
    let is_input = |expr: &Expr| expr.as_name_expr().is_some_and(|it| it.id == name);
    let (mut keys, mut mentions) = (Vec::new(), 0);
    let visit = |expr: &'a Expr| {
        mentions += usize::from(is_input(expr));
        keys.extend(match expr {
            Expr::Subscript(item) if is_input(&item.value) && item.ctx.is_load() => {
                syntax::string_literal(&item.slice)
            }
            Expr::Call(call)
                if call
                    .func
                    .as_attribute_expr()
                    .is_some_and(|it| is_input(&it.value) && it.attr.as_str() == "get") =>
            {
                call.arguments.args.first().and_then(syntax::string_literal)
            }
            _ => None,
        });
        true
    };
    match function.node {
        FunctionNode::Def(def) => syntax::each_expression(&def.body, visit),
        FunctionNode::Lambda(lambda) => syntax::each_subexpression(&lambda.body, visit),
    }
    (keys.len() == mentions).then_some(keys)
}

/// Whether it is an object of another framework, whose `|` may wrap the rest instead of feeding it.
fn may_define_pipe(left: Value) -> bool {
    let class = left.call().and_then(|it| it.callee.external());
    class.is_some_and(|it| {
        !it.starts_with("lang") && syntax::last_part(it).starts_with(char::is_uppercase)
    })
}
