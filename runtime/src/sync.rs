//! Locks between threads.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic elsewhere already ends the run, so a poisoned lock holds nothing that needs protecting.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
