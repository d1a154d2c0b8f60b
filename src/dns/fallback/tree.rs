//! The two kinds of name that we relay. A fallback may answer for one of them itself, and loop for
//! the other.

use hickory_proto::rr::Name;

#[derive(Clone, Copy, PartialEq)]
pub enum Tree {
    Services,
    Reverse,
}

impl Tree {
    pub fn of(name: &Name) -> Self {
        let is_reverse =
            name.iter().next_back().is_some_and(|top| top.eq_ignore_ascii_case(b"arpa"));
        if is_reverse { Self::Reverse } else { Self::Services }
    }
}
