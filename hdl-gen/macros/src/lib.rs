//! The procedural macros of `hdl-gen`. This crate is internal: use them through `hdl-gen`.

mod arms;
mod bundle;
mod function;
mod interface;
mod source;

use proc_macro::TokenStream;
use syn::{DeriveInput, ItemFn, parse_macro_input};

/// Makes a function a hardware module.
///
/// Arguments and the result become ports, and each `let` names what it binds. References, integers
/// and `bool` are parameters, not ports. Each call makes an instance; instances that elaborate to
/// the same logic share one SystemVerilog module. The doc comments of the function, of its arguments
/// and their fields, and of its `let`s become comments there.
#[proc_macro_attribute]
pub fn module(_: TokenStream, item: TokenStream) -> TokenStream {
    expand(function::module(parse_macro_input!(item as ItemFn)))
}

/// Lets each `let` in a function name what it binds, while the logic stays in the caller's module.
#[proc_macro_attribute]
pub fn named(_: TokenStream, item: TokenStream) -> TokenStream {
    expand(Ok(function::named(parse_macro_input!(item as ItemFn))))
}

/// Gives a struct or a fieldless enum a bit layout that software and hardware share.
///
/// A struct `Foo` also gets `FooSig`: the same fields, as signals. Its first field takes the lowest
/// bits. An enum is as wide as its largest discriminant, unless `#[bundle(width = N)]` says more.
#[proc_macro_derive(Bundle, attributes(bundle))]
pub fn derive_bundle(item: TokenStream) -> TokenStream {
    expand(bundle::derive(&parse_macro_input!(item as DeriveInput)))
}

/// Lets a struct of signals be used as one signal. Its widths may be chosen at run time.
#[proc_macro_derive(Signal)]
pub fn derive_signal(item: TokenStream) -> TokenStream {
    expand(interface::derive_signal(&parse_macro_input!(item as DeriveInput)))
}

/// Lets a struct of signals and streams be a module's argument or result.
#[proc_macro_derive(Interface)]
pub fn derive_interface(item: TokenStream) -> TokenStream {
    expand(interface::derive_interface(&parse_macro_input!(item as DeriveInput)))
}

fn expand(result: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    result.unwrap_or_else(syn::Error::into_compile_error).into()
}
