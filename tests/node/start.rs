//! A program that carries a node's model need not elaborate the node to start it.

use dpu_builtin::Config;
use dpu_hw::NodeBuilder;

#[test]
fn a_known_node_gives_the_same_files_later() {
    let builder = NodeBuilder::with_builtin(Config::default());
    let node = builder.build().unwrap();
    let deferred = builder.build_knowing(node.stock_hash()).unwrap();
    assert_eq!(deferred.stock_hash(), Some(node.hash()));
    assert!(deferred.files() == node.files(), "the files differ");
}
