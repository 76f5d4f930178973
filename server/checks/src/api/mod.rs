//! What exists in the user's versions of the libraries, and what has taken the place of the rest.

mod absence;
mod agents;
mod certainty;
mod declared;
mod dependencies;
mod deprecated;
mod distributions;
mod imports;
mod lookup;
mod methods;
mod moved;
mod old_openai;
mod old_replies;
mod removed;
mod replacement;
mod rewrite;
mod scan;
mod service_context;

pub use certainty::{soften_early_langgraph, soften_self_supplied, soften_uncertain};
pub use lookup::lookup_api;
pub use methods::lacks;
pub use replacement::successor;

use crate::Context;
use scan::Scan;

pub fn check(cx: &Context) {
    cx.run(&[methods::check, agents::check]);
    let scan = Scan::new(cx);
    if scan.imports.is_empty() {
        return;
    }
    for check in
        [moved::check, dependencies::check, deprecated::check, old_openai::check, removed::check]
    {
        cx.isolated(|| cx.extend(check(&scan)));
    }
}
