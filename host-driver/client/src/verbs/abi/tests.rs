//! Has the C compiler compare the declarations with `infiniband/verbs.h`.

use std::io::Write;
use std::process::{Command, Stdio};

use super::{CONSTANTS, LAYOUTS};
use crate::verbs::tests::lacks_header;

pub struct Layout {
    pub name: &'static str,
    pub extent: &'static str,
    pub size: usize,
    /// The name in C, the offset and the size of each.
    pub fields: &'static [(&'static str, usize, usize)],
}

impl Layout {
    fn claims(&self) -> Vec<String> {
        let Self { name, size, .. } = self;
        let whole = match self.extent {
            "whole" => Some(format!("sizeof(struct {name}) == {size}")),
            "padded" => Some(format!("sizeof(struct {name}) <= {size}")),
            _ => None,
        };
        let named = self.fields.iter().filter(|(field, ..)| !field.starts_with('_'));
        let fields = named.map(|(field, offset, size)| {
            format!(
                "offsetof(struct {name}, {field}) == {offset} \
                 && sizeof(((struct {name} *)0)->{field}) == {size}"
            )
        });
        fields.chain(whole).collect()
    }
}

/// The compiler's complaints, unless all `claims` hold.
fn check(claims: &[String]) -> Result<(), String> {
    let mut command = Command::new("cc");
    command.args(["-fsyntax-only", "-x", "c", "-"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut compiler = command.spawn().unwrap();
    let mut source = String::from("#include <stddef.h>\n#include <infiniband/verbs.h>\n");
    source.extend(claims.iter().map(|claim| format!("_Static_assert({claim}, \"{claim}\");\n")));
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = compiler.wait_with_output().unwrap();
    output.status.success().then_some(()).ok_or(String::from_utf8_lossy(&output.stderr).into())
}

#[test]
fn the_declarations_match_the_real_header() {
    if lacks_header() {
        return;
    }
    let mut claims: Vec<_> = LAYOUTS.iter().flat_map(Layout::claims).collect();
    claims.extend(CONSTANTS.iter().map(|(name, value)| format!("{name} == {value}")));
    let union = |member| format!("offsetof(struct ibv_send_wr, wr.{member})");
    claims.push(format!("{} == {}", union("ud.ah"), union("rdma.remote_addr")));
    claims.push(format!("{} == {}", union("ud.remote_qpn"), union("rdma.rkey")));
    check(&claims).unwrap_or_else(|complaints| panic!("{complaints}"));
    assert!(check(&["IBV_QPT_RC == IBV_QPT_UD".into()]).is_err());
}
