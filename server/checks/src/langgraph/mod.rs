//! LangGraph, and the agents that are built on it.

mod agents;
mod callers;
mod describe;
mod edits;
mod functional;
pub mod model;
mod pauses;
mod routing;
mod runtime;
mod state;
mod threads;

pub use describe::describe;
use model::Model;
pub use threads::clues;

use crate::Context;

const CHECKS: &[for<'a> fn(&Context<'a>, &Model<'a>)] = &[
    state::undeclared_key::check,
    state::missing_reducer::check,
    state::reemitted::check,
    state::concurrent_write::check,
    state::lost_writes::in_router,
    state::lost_writes::not_returned,
    state::updates::reply_as_text,
    state::updates::non_update,
    state::updates::value_type,
    state::resets::dropped_messages,
    state::resets::empty_update,
    state::resets::removal,
    state::reducers::check,
    state::payloads::check,
    state::subgraphs::reemitted,
    state::subgraphs::mismatch,
    state::reemitted::by_caller,
    state::undeclared_key::in_update,
    state::reads::mismatch,
    state::unset_keys::never_set,
    state::signature::check,
    routing::unknown_node::check,
    routing::routers::missing_from_map,
    routing::routers::non_route,
    routing::routers::first_message,
    routing::double_routes::goto_and_edge,
    routing::double_routes::router_and_edge,
    routing::double_routes::uneven_join,
    routing::exclusive_join::check,
    routing::bypassed_join::check,
    routing::structure::no_entry,
    routing::structure::duplicate,
    routing::structure::unreachable,
    routing::structure::endless,
    routing::compiling::late_change,
    routing::compiling::not_compiled,
    routing::steps::check,
    routing::fall_through::check,
    routing::loops::check,
    routing::parents::check,
    routing::parents::as_node,
    threads::config::no_thread,
    threads::config::flat_thread,
    threads::config::wrong_level,
    threads::scope::thread_scope,
    threads::scope::saver_scope,
    threads::savers::missing,
    threads::savers::not_a_saver,
    threads::savers::resent,
    threads::connections::check,
    threads::inputs::check,
    callers::updates::check,
    state::missing_reducer::in_tools,
    threads::interrupts::check,
    agents::tool_calls::never_executed,
    agents::tool_calls::not_in_tool_node,
    agents::updates::undeclared_key,
    agents::updates::no_tool_message,
    agents::modes::async_part,
    agents::modes::sync_part,
    agents::middleware::undeclared_jump,
    agents::arguments::check,
    agents::hooks::check,
    agents::tool_errors::check,
    agents::injection::not_injected,
    agents::injection::missing_key,
    agents::lost_writes::check,
    agents::tool_loop::not_offered,
    agents::tool_loop::calls_dropped,
    agents::tool_loop::no_way_back,
    agents::tool_loop::required_keys,
    callers::input::check,
    callers::result::check,
    callers::stream::check,
    callers::chunks::unpacked,
    callers::filters::check,
    callers::filters::unconsumed,
    pauses::expected::check,
    pauses::replay::check,
    pauses::skipped_tasks::check,
    pauses::resuming::restarted,
    pauses::resuming::ignored,
    pauses::approvals::unknown_tool,
    pauses::approvals::decision,
    runtime::context::missing,
    runtime::misreads::check,
    runtime::services::no_store,
    runtime::services::no_cache,
    runtime::services::store_scope,
    runtime::services::no_index,
    runtime::services::item_misread,
    runtime::namespaces::invalid,
    runtime::namespaces::mismatch,
    runtime::namespaces::too_wide,
    functional::futures,
    functional::entrypoints,
];

pub fn check(cx: &Context) {
    let model = Model::of(cx);
    CHECKS.iter().for_each(|check| cx.isolated(|| check(cx, &model)));
}
