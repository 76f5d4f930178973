//! Work that is handed to `asyncio` or to a pool of threads, and the results that come back.

use super::Frame;
use crate::flow::value::Key;
use crate::flow::{Call, Item, Kind, List, Value};

/// Under this a task or a future remembers its result.
pub(super) const OUTCOME: &str = "<outcome>";

impl<'a> Frame<'a, '_> {
    pub(super) fn task_function(&mut self, name: &str, call: &'a Call<'a>) -> Option<Value<'a>> {
        let first = call.positional().next().map(|it| it.value.identity());
        let outcome = match name {
            "gather" if call.keyword("return_exceptions").is_none() => self.gathered(call),
            "create_task" | "ensure_future" | "shield" | "wait_for" => {
                self.awaited(first?, call.site)
            }
            "to_thread" => self.forward(call, 0)?,
            _ => return None,
        };
        Some(self.future(call, outcome))
    }

    /// The methods of an executor, an event loop, a task group or a future.
    pub(super) fn task_method(
        &mut self,
        owner: Value<'a>,
        call: &'a Call<'a>,
    ) -> Option<Value<'a>> {
        if call.name == "result" {
            return owner.assigned(OUTCOME);
        }
        let maker = match owner.kind() {
            Kind::Unknown(entered) => entered.first().and_then(|it| it.call()),
            _ => owner.call(),
        };
        let maker = maker.and_then(|it| it.callee.external())?;
        if !maker.starts_with("asyncio.") && !maker.starts_with("concurrent.") {
            return None;
        }
        let outcome = match call.name {
            "map" => return self.mapped(call),
            "run_until_complete" => {
                return Some(self.awaited(call.arguments.first()?.value, call.site));
            }
            "submit" => self.forward(call, 0)?,
            "run_in_executor" => self.forward(call, 1)?,
            name => return self.task_function(name, call),
        };
        Some(self.future(call, outcome))
    }

    /// Calls the argument at a position with the arguments after it.
    fn forward(&mut self, call: &'a Call<'a>, position: usize) -> Option<Value<'a>> {
        let (callee, rest) = call.arguments.get(position..)?.split_first()?;
        (!call.is_open()).then(|| self.apply(callee.value, rest.to_vec(), call.site))
    }

    fn future(&self, call: &'a Call<'a>, outcome: Value<'a>) -> Value<'a> {
        let future = self.make(Kind::Call(call), call.site);
        future.remember(Key::Attribute(OUTCOME), outcome);
        future
    }

    fn gathered(&self, call: &'a Call<'a>) -> Value<'a> {
        let (results, site) = (List::default(), call.site);
        let given = call.positional().map(|it| (it.value, true));
        let spread = call.spreads.iter().map(|it| (self.element(*it, site), false));
        for (awaitable, is_certain) in given.chain(spread) {
            // No expression of the source is one result.
            results.push(Item {
                value: self.awaited(awaitable, site),
                site: site.after(),
                is_certain,
            });
        }
        let results = self.make(Kind::List(results.into()), site);
        results.typed(self.flow.many(self.common_item_type(results)))
    }
}
