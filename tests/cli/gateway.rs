//! `dpu gateway` under `dpu run`, with clients that we did not write, and beside memcached itself.

use super::*;
use crate::call::in_project;

/// Runs one of the functions of `gateway.py`.
fn check(function: &str, flags: &str) {
    let folder = Folder::new();
    let mut run = folder.dpu(&format!("run {flags} -- /usr/bin/python3"));
    run.arg(in_project("tests/cli/gateway.py")).arg(function);
    run.env("DPU", env!("CARGO_BIN_EXE_dpu")).succeeds();
}

#[test]
fn memccapable_and_pymemcache_pass() {
    check("stock_clients", "");
}

#[test]
fn they_pass_behind_twemproxy_with_two_gateways() {
    check("behind_twemproxy", "--nodes 2");
}

#[test]
fn it_answers_as_memcached_does() {
    check("like_memcached", "--nodes 2");
}

#[test]
fn items_expire_and_flushes_come_by_the_wall_clock() {
    check("times", "");
}

#[test]
fn racing_clients_lose_no_change_on_a_faulty_link() {
    check("races", ALL_FAULTS);
}

#[test]
fn a_client_that_breaks_a_limit_or_a_node_that_is_down_harms_no_other() {
    check("limits", "");
}

#[test]
#[ignore = "some minutes of random sessions"]
fn it_answers_as_memcached_does_at_length() {
    check("like_memcached_at_length", "--nodes 2");
}

#[test]
fn it_says_what_it_lacks() {
    let folder = Folder::new();
    folder.refuses(&mut folder.dpu("gateway"), 2, "--node");
    folder.refuses(&mut folder.dpu("gateway --node x --listen 11211"), 2, "expected IP or IP:PORT");
}
