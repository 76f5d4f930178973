//! What nodes read from the state and write to it.

pub mod concurrent_write;
pub mod lost_writes;
pub mod missing_reducer;
pub mod needs;
mod only_new;
mod own_reducer;
pub mod payloads;
pub mod reads;
pub mod reducers;
pub mod reemitted;
pub mod resets;
pub mod signature;
pub mod subgraphs;
pub mod undeclared_key;
pub mod unset_keys;
pub mod updates;
