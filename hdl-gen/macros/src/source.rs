//! What the emitted code says of the Rust source: its doc comments and its path.

use std::env;
use std::path::Path;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Attribute, Expr, ExprLit, Lit};

/// The doc comment among `attributes`, up to its first example or heading.
pub fn doc(attributes: &[Attribute]) -> String {
    let texts =
        attributes.iter().filter(|it| is_doc(it)).filter_map(|attribute| {
            match &attribute.meta.require_name_value().ok()?.value {
                Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
                _ => None,
            }
        });
    let text = texts.collect::<Vec<_>>().join("\n");
    let (mut lines, mut is_picture) = (Vec::new(), false);
    for line in text.lines().map(|line| line.strip_prefix(' ').unwrap_or(line).trim_end()) {
        match line.strip_prefix("```") {
            Some(language) if is_picture || language == "text" => is_picture = !is_picture,
            Some(_) => break,
            None if !is_picture && line.starts_with("# ") => break,
            // Rustdoc's links mean nothing there.
            None => lines.push(line.replace("[`", "`").replace("`]", "`")),
        }
    }
    lines.join("\n").trim().to_owned()
}

/// As [`doc`], and removes it, for a place where Rust itself takes no doc comment.
pub fn take_doc(attributes: &mut Vec<Attribute>) -> String {
    let doc = doc(attributes);
    attributes.retain(|attribute| !is_doc(attribute));
    doc
}

fn is_doc(attribute: &Attribute) -> bool {
    attribute.path().is_ident("doc")
}

/// A statement that tells the design where in its package the present file is.
pub fn note() -> Option<TokenStream> {
    let file = proc_macro::Span::call_site().local_file()?.canonicalize().ok()?;
    let root = Path::new(&env::var_os("CARGO_MANIFEST_DIR")?).canonicalize().ok()?;
    let mut parts = file.strip_prefix(root).ok()?.components();
    let (package, first) = (env::var("CARGO_PKG_NAME").ok()?, parts.next()?.as_os_str().to_str()?);
    let folder = format!("{package}/{first}/");
    let within = parts.as_path().to_str().filter(|it| !it.is_empty())?;
    Some(quote!(::hdl_gen::internal::Binding::note_source(::core::file!(), #folder, #within);))
}
