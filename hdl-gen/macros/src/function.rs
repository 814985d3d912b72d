//! `#[module]` and `#[named]`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::visit::Visit;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Block, Error, Expr, ExprConst, FieldValue, FnArg, Ident, Item, ItemFn, Member, Pat, PatIdent,
    PatType, Result, ReturnType, Stmt, Type, parse_quote,
};

use crate::{arms, source};

pub fn named(mut function: ItemFn) -> TokenStream {
    arms::watch(&mut function.block);
    NameBindings.visit_block_mut(&mut function.block);
    function.block.stmts.splice(..0, source::note().map(|note| parse_quote!(#note)));
    quote!(#function)
}

pub fn module(function: ItemFn) -> Result<TokenStream> {
    let ItemFn { attrs, vis, mut sig, mut block } = function;
    let name = sig.ident.unraw().to_string();
    let instance = Ident::new("instance", Span::mixed_site());
    let mut ports = Vec::new();
    for argument in &mut sig.inputs {
        let (doc, is_reference) = match argument {
            FnArg::Typed(PatType { attrs, ty, .. }) => {
                (source::take_doc(attrs), matches!(**ty, Type::Reference(_)))
            }
            FnArg::Receiver(_) => Default::default(),
        };
        let binding = binding_of(argument)?;
        let (mutability, ident) = (binding.mutability.take(), &binding.ident);
        let label = ident.unraw().to_string();
        ports.extend((!doc.is_empty()).then(|| quote!(#instance.document(#label, #doc);)));
        ports.extend(is_reference.then(|| {
            quote!({
                #[allow(unused_imports)]
                use ::hdl_gen::internal::NameNothing as _;
                #instance.refer((&::hdl_gen::internal::Bound(&#ident)).word());
            })
        }));
        ports.push(quote_spanned!(ident.span()=>
            let #mutability #ident = #instance.argument(#label, #ident);));
    }
    let result_names = result_names(&block);
    let result_type = match &sig.output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, ty) => quote!(#ty),
    };
    arms::watch(&mut block);
    NameBindings.visit_block_mut(&mut block);
    let (note, doc) = (source::note(), source::doc(&attrs));
    let definition = quote_spanned!(sig.ident.span()=> #instance.define(#doc););
    // The closure keeps `track_caller` from blaming the caller for mistakes in the body.
    Ok(quote! {
        #(#attrs)*
        #[track_caller]
        #vis #sig {
            ::hdl_gen::internal::instantiate(#name, &[#(#result_names),*], |#instance| -> #result_type {
                #note
                #definition
                #(#ports)*
                #block
            })
        }
    })
}

fn binding_of(argument: &mut FnArg) -> Result<&mut PatIdent> {
    let error = Error::new_spanned(&argument, "a module's argument is a plain name: its port's");
    match argument {
        FnArg::Typed(PatType { pat, .. }) => match pat.as_mut() {
            Pat::Ident(binding) => Ok(binding),
            _ => Err(error),
        },
        FnArg::Receiver(_) => Err(error),
    }
}

/// The port names of a result written as a tuple of plain names; otherwise none.
fn result_names(body: &Block) -> Vec<String> {
    let Some(Stmt::Expr(Expr::Tuple(tuple), None)) = body.stmts.last() else { return Vec::new() };
    let name = |element: &Expr| match element {
        Expr::Path(element) => element.path.get_ident().map(|ident| ident.unraw().to_string()),
        _ => None,
    };
    tuple.elems.iter().map(name).collect::<Option<_>>().unwrap_or_default()
}

/// Follows every `let` with calls that name what it bound.
struct NameBindings;

impl VisitMut for NameBindings {
    fn visit_block_mut(&mut self, block: &mut Block) {
        visit_mut::visit_block_mut(self, block);
        block.stmts = std::mem::take(&mut block.stmts).into_iter().flat_map(with_naming).collect();
    }

    fn visit_field_value_mut(&mut self, field: &mut FieldValue) {
        visit_mut::visit_field_value_mut(self, field);
        if let Member::Named(name) = &field.member {
            name_part(name, &mut field.expr);
        }
    }

    fn visit_expr_const_mut(&mut self, _: &mut ExprConst) {}

    fn visit_item_mut(&mut self, _: &mut Item) {}
}

/// Lets `name` prefix what `value` builds, if that is of a kind that can build anything.
fn name_part(name: &Ident, value: &mut Expr) {
    if matches!(value, Expr::Call(_) | Expr::MethodCall(_) | Expr::Binary(_)) {
        let label = name.unraw().to_string();
        *value = parse_quote!(::hdl_gen::internal::Binding::begin().part(#label, #value));
    }
}

fn with_naming(mut statement: Stmt) -> Vec<Stmt> {
    let Stmt::Local(local) = &mut statement else { return vec![statement] };
    let Some(initial) = &mut local.init else { return vec![statement] };
    let mut bound = BoundNames::default();
    bound.visit_pat(&local.pat);
    let BoundNames(idents) = bound;
    let labels: Vec<_> = idents.iter().map(|ident| ident.unraw().to_string()).collect();
    let binding = Ident::new("binding", Span::mixed_site());
    let prefixing = match (&local.pat, &mut *initial.expr, &labels[..]) {
        (.., []) => return vec![statement],
        (.., [only]) => quote!(#binding.prefix(#only);),
        // In `let (a, b) = (x, y)`, nothing of `y` is built for `a`.
        (Pat::Tuple(names), Expr::Tuple(values), _) if names.elems.len() == values.elems.len() => {
            for (pattern, value) in names.elems.iter().zip(&mut values.elems) {
                let mut bound = BoundNames::default();
                bound.visit_pat(pattern);
                bound.0.first().into_iter().for_each(|name| name_part(name, value));
            }
            quote!()
        }
        (.., [first, ..]) => quote!(#binding.qualify(#first);),
    };
    let doc = source::take_doc(&mut local.attrs);
    parse_quote! {
        let #binding = ::hdl_gen::internal::Binding::begin();
        #statement
        {
            #[allow(unused_imports)]
            use ::hdl_gen::internal::{NameHardware as _, NameNothing as _};
            #prefixing
            #((&::hdl_gen::internal::Bound(&#idents)).name(&#binding, #labels, #doc);)*
        };
    }
}

#[derive(Default)]
struct BoundNames(Vec<Ident>);

impl Visit<'_> for BoundNames {
    fn visit_pat_ident(&mut self, pattern: &PatIdent) {
        if pattern.ident.to_string().starts_with(char::is_lowercase) {
            self.0.push(pattern.ident.clone());
        }
    }
}
