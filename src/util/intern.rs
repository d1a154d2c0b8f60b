//! Keeps one copy of values that many objects repeat.

use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashSet;

const FIRST_SWEEP_AT: usize = 1024;

pub struct Interner<T: ?Sized>(Mutex<Option<Table<T>>>);

struct Table<T: ?Sized> {
    values: HashSet<Arc<T>>,
    sweep_at: usize,
}

impl<T: ?Sized + Eq + Hash> Interner<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// An equal value that is already in use, or else `value` itself.
    pub fn share(&self, value: Arc<T>) -> Arc<T> {
        let mut table = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let table = table
            .get_or_insert_with(|| Table { values: HashSet::default(), sweep_at: FIRST_SWEEP_AT });
        if let Some(known) = table.values.get(&value) {
            return known.clone();
        }
        // Sweeping each time that the table has doubled costs a constant for each value.
        if table.values.len() >= table.sweep_at {
            table.values.retain(|value| Arc::strong_count(value) > 1);
            table.sweep_at = FIRST_SWEEP_AT.max(table.values.len() * 2);
        }
        table.values.insert(value.clone());
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_in_use_are_shared_and_the_others_are_freed() {
        let interner = Interner::new();
        let kept = interner.share(Arc::new(0));
        let unused = Arc::downgrade(&interner.share(Arc::new(1)));
        for number in 2..2 * FIRST_SWEEP_AT {
            interner.share(Arc::new(number));
        }
        assert!(Arc::ptr_eq(&kept, &interner.share(Arc::new(0))));
        assert_eq!(unused.upgrade(), None);
    }
}
