//! The chains and agents that LangChain's own factories build, which have fixed keys.

use selfheal_python::flow::{Call, Kind, Value};

/// The agent factories, and the variables that each fills in its prompt.
pub const AGENT_FACTORIES: [(&str, &[&str]); 6] = [
    ("create_tool_calling_agent", &["agent_scratchpad"]),
    ("create_openai_tools_agent", &["agent_scratchpad"]),
    ("create_openai_functions_agent", &["agent_scratchpad"]),
    ("create_react_agent", &["agent_scratchpad", "tools", "tool_names"]),
    ("create_structured_chat_agent", &["agent_scratchpad", "tools", "tool_names"]),
    ("create_json_chat_agent", &["agent_scratchpad", "tools", "tool_names"]),
];

#[derive(Clone)]
pub struct ReadyMade<'a> {
    /// The keys that it reads itself, and needs.
    pub needs: Vec<&'a str>,
    /// The runnable to which it hands its input, and the keys that it adds for that.
    pub inner: Option<(Value<'a>, Vec<&'a str>)>,
    /// Whether it may read keys that neither of those names.
    pub reads_more: bool,
    /// Whether a memory may add keys to its input.
    pub has_memory: bool,
    pub gives: Gives<'a>,
}

#[derive(Clone)]
pub enum Gives<'a> {
    Text,
    /// Its input, and these keys.
    Keys(Vec<&'a str>),
    Unknown,
}

/// The name of the class or function that a call uses, if that is of `langchain` or its heir.
pub fn classic_name<'a>(call: &Call<'a>) -> Option<&'a str> {
    let (module, name) = match call.receiver.unwrap_or(call.callee).kind() {
        Kind::LibraryClass(class) => (&class.module, class.name()),
        Kind::LibraryFunction(function) => (&function.module, function.summary.name.as_str()),
        _ => return None,
    };
    matches!(selfheal_python::syntax::first_part(&module.name), "langchain" | "langchain_classic")
        .then_some(name)
}

impl<'a> ReadyMade<'a> {
    pub fn of(call: &'a Call<'a>) -> Option<Self> {
        let name = classic_name(call).filter(|_| !call.is_open())?;
        let argument = |at, name| Some(call.argument(at, name)?.value);
        // An option may also be assigned once the chain is built.
        let option = |name| call.result()?.assigned(name).or(call.keyword(name).map(|it| it.value));
        let key = |name, default| option(name).map_or(Some(default), Value::str);
        let is_on = |name| option(name).is_some_and(|it| it.truth() != Some(false));
        let with = |first, extras: &[(&'static str, &'a str)]| {
            let added = extras.iter().filter(|(option, _)| is_on(option)).map(|(_, key)| *key);
            Gives::Keys([first].into_iter().chain(added).collect())
        };
        let sources = [
            ("return_source_documents", "source_documents"),
            ("return_generated_question", "generated_question"),
        ];
        let plain = Self {
            needs: Vec::new(),
            inner: None,
            reads_more: false,
            has_memory: is_on("memory"),
            gives: Gives::Unknown,
        };
        Some(match name {
            "create_stuff_documents_chain" => Self {
                inner: Some((argument(1, "prompt")?, Vec::new())),
                gives: if is_on("output_parser") { Gives::Unknown } else { Gives::Text },
                ..plain
            },
            "create_retrieval_chain" => {
                let is_plain = argument(0, "retriever")?.is("langchain_core.BaseRetriever");
                Self {
                    needs: if is_plain { vec!["input"] } else { Vec::new() },
                    inner: Some((argument(1, "combine_docs_chain")?, vec!["context"])),
                    reads_more: !is_plain,
                    gives: Gives::Keys(vec!["context", "answer"]),
                    ..plain
                }
            }
            "LLMChain" if call.receiver.is_none() => Self {
                inner: Some((call.keyword("prompt")?.value, Vec::new())),
                needs: Vec::new(),
                gives: with(
                    key("output_key", "text")?,
                    &[("return_final_only", "full_generation")],
                ),
                ..plain
            },
            "AgentExecutor" => Self {
                inner: Some((argument(0, "agent")?, vec!["intermediate_steps"])),
                gives: with("output", &[("return_intermediate_steps", "intermediate_steps")]),
                ..plain
            },
            "RetrievalQA" => Self {
                needs: vec![key("input_key", "query")?],
                reads_more: true,
                gives: with(key("output_key", "result")?, &sources),
                ..plain
            },
            "ConversationalRetrievalChain" => Self {
                needs: vec!["question", "chat_history"],
                reads_more: true,
                gives: with(key("output_key", "answer")?, &sources),
                ..plain
            },
            _ => {
                let (_, filled) = AGENT_FACTORIES.iter().find(|(factory, _)| *factory == name)?;
                Self { inner: Some((argument(2, "prompt")?, filled.to_vec())), ..plain }
            }
        })
    }
}
