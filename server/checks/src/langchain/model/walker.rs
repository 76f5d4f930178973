//! What each kind of step makes of its input.

use std::rc::Rc;

use rustc_hash::FxHashSet;
use selfheal_python::flow::{Call, Flow, Kind, Trail, Ty, Value};

use super::ready_made::{Gives, ReadyMade};
use super::step::{is_untyped_model, keys_read};
use super::{Arrival, Data, Entry, Map, Prompt, Slot, Step};

/// A chain of more steps than this is not followed to its end.
const MAX_STEPS: usize = 300;

pub struct Walker<'a, 'c> {
    flow: &'a Flow<'a>,
    /// The prompts that are changed in place. Absent when only the output's type is wanted.
    modified: Option<&'c FxHashSet<Value<'a>>>,
    trail: Trail<'a>,
    pub arrivals: Vec<Arrival<'a>>,
    pub slots: Vec<Rc<Slot<'a>>>,
    steps: usize,
}

impl<'a, 'c> Walker<'a, 'c> {
    pub fn new(
        flow: &'a Flow<'a>,
        modified: Option<&'c FxHashSet<Value<'a>>>,
        trail: Trail<'a>,
    ) -> Self {
        Self { flow, modified, trail, arrivals: Vec::new(), slots: Vec::new(), steps: 0 }
    }

    pub fn pass(&mut self, value: Value<'a>, data: Data<'a>, joint: Option<Value<'a>>) -> Data<'a> {
        self.steps += 1;
        let step = if self.steps > MAX_STEPS { Step::Unknown } else { Step::of(value) };
        self.fallbacks(value, &data);
        let prompt = match (&step, self.modified) {
            (Step::Prompt(prompt), Some(modified)) => Some(read_prompt(*prompt, modified, &data)),
            _ => None,
        };
        if self.modified.is_some() && !matches!(step, Step::Sequence(_)) {
            self.arrivals.push(Arrival {
                value,
                step: step.clone(),
                data: data.clone(),
                joint,
                prompt,
            });
        }
        let opaque = |output| {
            data.read_all();
            output
        };
        match step {
            Step::Sequence(steps) => {
                let is_piped = value.call().is_some_and(|it| it.name == "pipe");
                let own = (is_piped || matches!(value.kind(), Kind::Binary(..))).then_some(value);
                let pass = |data, (index, step)| {
                    self.pass(step, data, if index == 0 { joint } else { own })
                };
                steps.into_iter().enumerate().fold(data, pass)
            }
            Step::Parallel { branches, is_open, keeps_input } => {
                self.parallel(&branches, is_open, keeps_input, data)
            }
            Step::Assigned(first, call) => {
                let data = self.pass(first, data, joint);
                let Step::Parallel { branches, is_open, .. } = Step::branches(call, true) else {
                    return Data::Unknown;
                };
                self.parallel(&branches, is_open, true, data)
            }
            Step::Passthrough => data,
            Step::Pick(key) => data.read(key),
            Step::Picked(first, key) => match self.pass(first, data, joint) {
                output @ Data::Map(_) => {
                    self.arrive(value, Step::Pick(key), &output);
                    output.read(key)
                }
                _ => Data::Unknown,
            },
            Step::Branch(call) => self.branch(call, &data),
            Step::Prompt(prompt) => {
                Data::PromptValue { is_chat: prompt.is("langchain_core.ChatPromptTemplate") }
            }
            Step::WithRaw(schema) => opaque(Data::WithRaw(schema_type(schema))),
            Step::JsonParser => opaque(Data::Json),
            Step::Unknown
                if matches!(data, Data::PromptValue { is_chat: true })
                    && is_untyped_model(value) =>
            {
                Data::PresumedReply
            }
            Step::ChatModel => {
                opaque(Data::Typed(self.flow.instance_of("langchain_core.messages.AIMessage")))
            }
            Step::TextModel | Step::TextParser => opaque(Data::Typed(Ty::STR)),
            Step::Structured(None) => opaque(Data::Unknown),
            Step::Structured(Some(schema)) => opaque(Data::Parsed(schema_type(schema))),
            Step::Parser(ty) => opaque(ty.map_or(Data::Unknown, Data::Parsed)),
            Step::Retriever => opaque(Data::Typed(
                self.flow.many(self.flow.instance_of("langchain_core.documents.Document")),
            )),
            Step::Function(value, function) => {
                match keys_read(function, matches!(value.kind(), Kind::Method(..))) {
                    Some(keys) => keys.into_iter().for_each(|key| drop(data.read(key))),
                    None => data.read_all(),
                }
                let result = self.modified.and_then(|_| self.flow.run(value)).map(|run| run.result);
                let is_transcript =
                    |it: &Value| it.call().is_some_and(|it| it.name == "get_buffer_string");
                let output = result
                    .filter(|it| it.dict().is_some() || it.pieces().is_some() || is_transcript(it))
                    .map(Data::of)
                    .unwrap_or_default();
                // The function may serve other chains too, which need its other keys.
                output.read_all();
                output
            }
            Step::WithHistory(call) => self.with_history(call, data),
            Step::ReadyMade(chain) => self.ready_made(&chain, data),
            Step::Either(either) => self.either(either, &data, joint),
            Step::Unknown => opaque(Data::Unknown),
        }
    }

    /// The fallbacks of a runnable get its input too.
    fn fallbacks(&mut self, value: Value<'a>, data: &Data<'a>) {
        let is_plain =
            |it: &&Call| it.name == "with_fallbacks" && it.keyword("exception_key").is_none();
        let given = value
            .call()
            .filter(is_plain)
            .filter(|_| self.modified.is_some() && self.steps <= MAX_STEPS);
        for other in
            given.and_then(|it| it.argument(0, "fallbacks")?.value.items()).unwrap_or_default()
        {
            // A model's fallback adds nothing, and would part it from the prompt before it.
            if data.map().is_some() {
                self.pass(other, data.clone(), None).read_all();
            }
        }
    }

    fn arrive(&mut self, value: Value<'a>, step: Step<'a>, data: &Data<'a>) {
        self.arrivals.push(Arrival { value, step, data: data.clone(), joint: None, prompt: None });
    }

    /// What reaches a branch counts only if nothing in the input shows which one is taken.
    fn branch(&mut self, call: &'a Call<'a>, data: &Data<'a>) -> Data<'a> {
        let is_computed = |key: &str| {
            let slot = data.map().and_then(|map| map.slot(key));
            slot.is_some_and(|it| it.data.value().is_none_or(|it| !it.is_exact()))
        };
        let (mut is_free, mut outputs) = (data.map().is_some(), Vec::new());
        for (index, argument) in call.arguments.iter().enumerate() {
            let (known, mut step) = (self.arrivals.len(), argument.value);
            if let Some([test, taken]) = argument.value.items().as_deref() {
                let keys = test.function().and_then(|it| keys_read(it, false));
                is_free &=
                    keys.is_some_and(|all| !all.is_empty() && all.into_iter().all(is_computed));
                self.pass(*test, data.clone(), None);
                step = *taken;
            }
            let certain = if index == 0 { self.arrivals.len() } else { known };
            outputs.push(self.pass(step, data.clone(), None));
            if !is_free {
                self.arrivals.truncate(certain);
            }
        }
        common(&outputs)
    }

    fn parallel(
        &mut self,
        branches: &[Entry<'a>],
        is_open: bool,
        keeps_input: bool,
        mut data: Data<'a>,
    ) -> Data<'a> {
        let picks = |branch: &Entry<'a>| matches!(Step::first_of(branch.value), Step::Pick(_));
        if matches!(data, Data::Unknown) && branches.iter().any(picks) {
            data = Data::Map(data.to_map());
        }
        if is_open {
            data.read_all();
        }
        let mut map = if keeps_input { data.to_map() } else { Map::default() };
        map.is_open |= is_open;
        for branch in branches {
            let output = self.pass(branch.value, data.clone(), None);
            output.read_all();
            map.put(branch.name, output, Some(*branch));
            self.slots.extend(map.slot(branch.name).cloned());
        }
        Data::Map(map)
    }

    fn with_history(&mut self, call: &'a Call<'a>, data: Data<'a>) -> Data<'a> {
        let key = |name| call.keyword(name).map(|it| it.value.str());
        let inner = call.argument(0, "runnable").map(|it| it.value);
        let mut map = data.to_map();
        let messages = Data::Typed(
            self.flow.many(self.flow.instance_of("langchain_core.messages.BaseMessage")),
        );
        match (key("history_messages_key"), key("input_messages_key")) {
            (Some(Some(history)), input) => {
                data.read(input.flatten().unwrap_or("input"));
                map.put(
                    history,
                    messages,
                    call.keyword("history_messages_key").map(|it| Entry {
                        name: history,
                        key_site: it.site,
                        value: it.value,
                        site: it.site,
                    }),
                );
                self.slots.extend(map.slot(history).cloned());
            }
            (None, Some(Some(input))) => map.put(input, messages, None),
            _ => {
                data.read_all();
                return inner.map_or(Data::Unknown, |inner| self.pass(inner, Data::Unknown, None));
            }
        }
        inner.map_or(Data::Unknown, |inner| self.pass(inner, Data::Map(map), None))
    }

    fn ready_made(&mut self, chain: &ReadyMade<'a>, data: Data<'a>) -> Data<'a> {
        let mut map = data.to_map();
        map.is_open |= chain.has_memory;
        chain.needs.iter().for_each(|key| drop(data.read(key)));
        if chain.reads_more || chain.has_memory {
            data.read_all();
        }
        if let Some((inner, added)) = &chain.inner {
            let mut given = map.clone();
            added.iter().for_each(|key| given.put(key, Data::Unknown, None));
            self.pass(*inner, Data::Map(given), None).read_all();
        }
        let Gives::Keys(keys) = &chain.gives else {
            return if matches!(chain.gives, Gives::Text) {
                Data::Typed(Ty::STR)
            } else {
                Data::Unknown
            };
        };
        // A bare string is repeated under the chain's one input key.
        let is_bare = data.ty().is_str() && !chain.has_memory && chain.needs.len() == 1;
        let mut output = Map { is_open: map.is_open && !is_bare, ..Map::default() };
        for key in map.names().chain(chain.needs.iter().copied()).chain(keys.iter().copied()) {
            output.put(key, Data::Unknown, None);
        }
        Data::Map(output)
    }

    /// What reaches the steps of a branch counts only if each branch can lead here.
    fn either(&mut self, either: Value<'a>, data: &Data<'a>, joint: Option<Value<'a>>) -> Data<'a> {
        let is_branch = matches!(either.kind(), Kind::Either { is_branch: true, .. });
        let known = self.arrivals.len();
        let outputs: Vec<_> = either
            .options_at(self.trail)
            .into_iter()
            .filter(|it| !it.is_none())
            .map(|it| self.pass(it, data.clone(), joint))
            .collect();
        if !is_branch || self.trail.is_conditional_since(either.trail()) {
            self.arrivals.truncate(known);
        }
        common(&outputs)
    }
}

/// What is known of an output that is one of several.
fn common<'a>(outputs: &[Data<'a>]) -> Data<'a> {
    outputs.iter().for_each(Data::read_all);
    let ty = outputs.iter().map(Data::ty).reduce(Ty::common).unwrap_or_default();
    if ty.is_str() || ty.class().is_some() { Data::Typed(ty) } else { Data::Unknown }
}

fn read_prompt<'a>(
    value: Value<'a>,
    modified: &FxHashSet<Value<'a>>,
    data: &Data<'a>,
) -> Prompt<'a> {
    let mut prompt = Prompt::of(value);
    if !modified.is_empty() && value.depends_on(|part| modified.contains(&part)) {
        (prompt.is_open, prompt.may_be_filled) = (true, true);
    }
    prompt.variables.iter().for_each(|variable| drop(data.read(&variable.name)));
    if prompt.is_open {
        data.read_all();
    }
    prompt
}

fn schema_type(schema: Value<'_>) -> Ty<'_> {
    match schema.kind() {
        Kind::Class(class)
            if class.has_foreign_base("BaseModel") || class.has_foreign_base("TypedDict") =>
        {
            Ty::Project(class)
        }
        Kind::Dict(_) => Ty::Mapping(&Ty::Unknown),
        _ => Ty::Unknown,
    }
}
