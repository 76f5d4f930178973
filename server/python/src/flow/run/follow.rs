//! Runs the body of a project function.

use ruff_python_ast::{Expr, ParameterWithDefault, Parameters};
use ruff_text_size::Ranged;

use super::statement::End;
use super::{Frame, Preset};
use crate::flow::{
    Call, Dict, Function, FunctionNode, Item, Kind, List, Step, StepKind, Trail, Ty, Value,
};
use crate::syntax;

/// How many calls deep the code of a module that imports a library is followed.
const MAX_DEPTH: usize = 8;

/// Other modules matter only for the strings and dictionaries that their helpers build.
const MAX_DEPTH_ELSEWHERE: usize = 3;

/// How often one function's code is run for new closures or objects. Each run may make more.
const MAX_EXTRA_RUNS: usize = 64;

/// Whether a call gives a keyword that the function does not take.
pub(super) fn has_stray_keyword(function: &Function, call: &Call) -> bool {
    let closed =
        function.parameters().filter(|it| it.kwarg.is_none() && function.decorators.len() <= 1);
    closed.is_some_and(|all| {
        call.arguments.iter().filter_map(|it| it.name()).any(|it| !all.includes(it))
    })
}

/// Such a call raises before the body runs, and its arguments may stand in the wrong places.
fn lacks_arguments(function: &Function, has_receiver: bool, call: &Call) -> bool {
    let given = call.positional().count() + usize::from(has_receiver);
    let parameters = function.parameters().into_iter();
    let mut rest = parameters.flat_map(|it| it.posonlyargs.iter().chain(&it.args)).skip(given);
    function.decorators.is_empty()
        && !call.is_open()
        && rest.any(|it| it.default.is_none() && call.keyword(it.name()).is_none())
}

impl<'a> Frame<'a, '_> {
    /// The result of a call, once awaited, unless it is too deep or too costly to follow.
    pub(super) fn follow(
        &mut self,
        function: &'a Function<'a>,
        receiver: Option<Value<'a>>,
        call: &'a Call<'a>,
    ) -> Option<Value<'a>> {
        let is_running = self.trail.functions().any(|it| it.site == function.site);
        let is_too_deep = self.depth >= MAX_DEPTH
            || self.depth >= MAX_DEPTH_ELSEWHERE && !self.uses_library(function);
        if self.is_quiet || is_running || is_too_deep || !self.has_fuel() || function.is_stub() {
            return None;
        }
        if lacks_arguments(function, receiver.is_some(), call) {
            return None;
        }
        self.burn_fuel();
        let mut frame = self.beside(function);
        frame.depth += 1;
        frame.function = Some((function, receiver));
        frame.enter(StepKind::Call(call, function), call.site);
        if let Some(parameters) = function.parameters() {
            frame.bind_arguments(function, parameters, receiver, call);
        }
        let result = frame.body(function);
        // A subclass may override a method that gives nothing yet.
        let may_be_heir =
            receiver.is_some_and(|it| !it.is_exact()) && !call.site.text().starts_with("super(");
        let result = if may_be_heir && result.truth() == Some(false) {
            self.unknown(call.site)
        } else {
            result
        };
        Some(result.annotated(self.declared_result(function)))
    }

    fn uses_library(&self, function: &'a Function<'a>) -> bool {
        let file = function.site.file;
        let imports_one =
            || syntax::imported_modules(&file.body).iter().any(|it| self.flow.library().covers(it));
        self.flow.module(file.path()).is_some_and(|it| *it.uses_library.get_or_init(imports_one))
    }

    /// Has a function run for any caller although it may lie in another file, while fuel lasts.
    pub(super) fn queue_extra(&self, function: &'a Function<'a>, owner: Option<Value<'a>>) {
        let mut counts = self.flow.extra_runs.borrow_mut();
        let count = counts.entry(function.site).or_default();
        if *count < MAX_EXTRA_RUNS && self.flow.pay_for(function) {
            *count += 1;
            self.queue(function, owner);
        }
    }

    pub(super) fn declared_result(&self, function: &'a Function<'a>) -> Ty<'a> {
        // An annotation may call its own function.
        let returns = function.def().filter(|_| !self.is_in_declared_result);
        let mut frame = Self { is_in_declared_result: true, ..self.beside(function) };
        frame.annotated_type(returns.and_then(|def| def.returns.as_deref()))
    }

    /// Gives the parameters, without a bound `self`, and the result.
    pub(super) fn run_for_any_caller(
        &mut self,
        function: &'a Function<'a>,
        receiver: Option<Value<'a>>,
        presets: &[Preset<'a>],
    ) -> (Vec<Value<'a>>, Value<'a>) {
        let mut frame = self.beside(function);
        frame.function = Some((function, receiver));
        let (mut unbound, mut values) = (receiver, Vec::new());
        for parameter in function.parameters().into_iter().flat_map(Parameters::iter) {
            let name = parameter.name().as_str();
            let value = unbound.take().unwrap_or_else(|| {
                let ty = frame.annotated_type(parameter.annotation());
                let ty = match parameter.is_variadic() {
                    false if parameter.annotation().is_none() => {
                        frame.record_type(parameter.default())
                    }
                    false => ty,
                    true if ty.is_unknown() => ty,
                    true if frame.site(parameter).text().starts_with("**") => {
                        frame.flow.mapping(ty)
                    }
                    true => frame.flow.many(ty),
                };
                let preset = presets.iter().find(|(it, _)| *it == name).map(|(_, it)| *it);
                let any =
                    || frame.make(Kind::Parameter(name, function), frame.site(parameter.name()));
                *values.push_mut(preset.unwrap_or_else(any).typed(ty))
            });
            frame.bind(name, value);
        }
        (values, frame.body(function))
    }

    /// The class of a default such as `Options()`, which callers replace with another of its kind.
    fn record_type(&mut self, default: Option<&'a Expr>) -> Ty<'a> {
        let call = default.and_then(Expr::as_call_expr);
        match call.map(|call| self.quietly(|it| it.eval(&call.func)).kind()) {
            Some(Kind::Class(class)) => Ty::Project(class),
            _ => Ty::Unknown,
        }
    }

    fn body(&mut self, function: &'a Function<'a>) -> Value<'a> {
        match function.node {
            FunctionNode::Lambda(lambda) => {
                let (value, site) = self.operand(&lambda.body);
                self.give(value, site);
            }
            FunctionNode::Def(def) => {
                let end = self.block(&def.body);
                if self.file.is_damaged(def.range()) {
                    self.returned.iter().for_each(|(_, value)| value.escape());
                    self.returned.push((self.trail, self.unknown(function.site)));
                } else if end == End::Reached {
                    self.returned.push((self.trail, self.make(Kind::None, function.site)));
                }
            }
        }
        self.scope.has_ended.set(true);
        if self.yielded.is_empty() {
            let returned = std::mem::take(&mut self.returned).into_iter();
            let returned = returned.map(|(trail, it)| (trail, self.unless_stand_in(trail, it)));
            return self.choice(returned.collect(), true, function.site);
        }
        let items = List::default();
        self.yielded.iter().for_each(|value| {
            items.push(Item { value: *value, site: value.site(), is_certain: false })
        });
        self.make(Kind::List(items.into()), function.site)
    }

    /// An object that is returned where an import fails is for other installations than this one.
    fn unless_stand_in(&self, trail: Trail<'a>, value: Value<'a>) -> Value<'a> {
        let is_for_import = |step: &Step| {
            let caught = || step.site.text().split(':').next().unwrap_or_default();
            matches!(step.kind, StepKind::Except)
                && ["ImportError", "ModuleNotFoundError"].iter().any(|it| caught().contains(it))
        };
        let mut steps = trail.steps().take_while(|it| !matches!(it.kind, StepKind::Call(..)));
        if value.ty().class().is_some() && steps.any(is_for_import) {
            self.make(Kind::Unknown(vec![value]), value.site()).typed(value.ty())
        } else {
            value
        }
    }

    fn bind_arguments(
        &mut self,
        function: &'a Function<'a>,
        parameters: &'a Parameters,
        receiver: Option<Value<'a>>,
        call: &'a Call<'a>,
    ) {
        let given = call.positional().map(|argument| argument.value.identity());
        let mut positional = receiver.into_iter().chain(given);
        for parameter in parameters.posonlyargs.iter().chain(&parameters.args) {
            self.bind_parameter(function, parameter, positional.next(), call);
        }
        for parameter in &parameters.kwonlyargs {
            self.bind_parameter(function, parameter, None, call);
        }
        if let Some(rest) = &parameters.vararg {
            let list = List::tuple();
            call.spreads.iter().for_each(|_| list.open());
            self.bind(&rest.name, self.known_list(list, positional, self.site(&**rest)));
        }
        if let Some(rest) = &parameters.kwarg {
            let dict = Dict::default();
            for argument in &call.arguments {
                let Some((name, at)) = argument.keyword else { continue };
                if parameters.find(name).is_none() {
                    self.put(
                        &dict,
                        (self.computed(name, at), at),
                        (argument.value.identity(), argument.site),
                        true,
                    );
                }
            }
            call.spreads.iter().for_each(|spread| dict.spread(*spread));
            self.bind(&rest.name, self.make(Kind::Dict(dict.into()), self.site(&**rest)));
        }
    }

    fn bind_parameter(
        &mut self,
        function: &'a Function<'a>,
        parameter: &'a ParameterWithDefault,
        by_position: Option<Value<'a>>,
        call: &'a Call<'a>,
    ) {
        let name = parameter.name().as_str();
        let given = by_position.or_else(|| Some(call.keyword(name)?.value.identity()));
        let value = match (given, parameter.default()) {
            (Some(given), _) => given,
            (None, Some(default)) if !call.is_open() => {
                self.beside(function).quietly(|it| it.eval(default))
            }
            _ => self.make(Kind::Unknown(call.spreads.clone()), self.site(parameter.name())),
        };
        let ty = if value.0.ty.get().is_unknown() {
            self.beside(function).annotated_type(parameter.annotation())
        } else {
            Ty::Unknown
        };
        self.bind(name, value.annotated(ty));
    }
}
