//! `slicedns backfill` under its least role, beside a stopped, a throttled and a healthy controller.

mod commands;
mod controller;
mod crashes;
mod limits;
mod plane;
mod stale_view;
