//! The asynchronous runtime that a command runs on.

use std::time::Duration;

use crate::runtime::STACK_SIZE;

/// The allocator keeps several megabytes for each thread. Tokio reuses idle threads in turn, so with its
/// default of 10 s, none would exit after a burst.
const IDLE_THREAD_LIFETIME: Duration = Duration::from_millis(10);

/// Tasks that are still running when `command` ends are dropped.
pub(super) fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(STACK_SIZE)
        .thread_keep_alive(IDLE_THREAD_LIFETIME)
        .build()?;
    let outcome = runtime.block_on(command);
    runtime.shutdown_background();
    outcome
}
