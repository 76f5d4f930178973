//! A file that draws its graphs and runs none often fills them with stand-ins.

use super::model::{Graph, Model};
use crate::Context;

/// What stops a graph from being compiled, and so from being drawn.
const AT_COMPILE_TIME: &[&str] = &[
    "checkpointer-not-an-instance",
    "duplicate-node",
    "graph-not-compiled",
    "graph-without-entry",
    "invalid-graph-step",
    "invalid-reducer",
    "unknown-node",
];

/// Makes hints of what would go wrong only in a run. A file that imports the graph reports that.
pub fn soften(cx: &Context, model: &Model) {
    let text = cx.file.text();
    let is_own = |it: &Graph| std::ptr::eq(it.origin.site.file, cx.file);
    if model.invocations.is_empty()
        && model.graphs.iter().all(is_own)
        && cx.calls().any(|it| it.name == "get_graph" && std::ptr::eq(it.site.file, cx.file))
        && !["invoke(", "stream(", "_events("].iter().any(|run| text.contains(run))
    {
        cx.soften(|check| check.library == "LangGraph" && !AT_COMPILE_TIME.contains(&check.name));
    }
}
