//! Lets one user's heavy work yield the processor to the writer, for whose lock everybody waits.

use std::thread;

/// Against a thread of normal priority, such work still gets a quarter of a core.
#[cfg(target_os = "linux")]
const NICENESS: i32 = 5;

/// XML trees and expressions are walked recursively, so a thread's stack must fit the depth limits.
pub(crate) const STACK_SIZE: usize = 8 << 20;

/// Runs `work`, and blocks until it has ended. It gets a thread of its own, because a thread can't
/// raise its priority again.
pub(crate) fn at_low_priority<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let (mut work, mut result) = (Some(work), None);
    let mut run = || result = work.take().map(|work| work());
    let was_spawned = thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(STACK_SIZE);
        let lowered = || {
            // On other systems, `nice` affects the whole process.
            #[cfg(target_os = "linux")]
            rustix::process::nice(NICENESS).ok();
            run()
        };
        thread.spawn_scoped(scope, lowered).is_ok()
    });
    if !was_spawned {
        run();
    }
    result.expect("the work has run on one thread or the other")
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn only_the_work_has_a_lower_priority() {
        let niceness = || rustix::process::getpriority_process(None).unwrap();
        let before = niceness();
        assert_eq!(at_low_priority(niceness), (before + NICENESS).min(19));
        assert_eq!(niceness(), before);
    }
}
