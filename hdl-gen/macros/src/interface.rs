//! `#[derive(Interface)]` and `#[derive(Signal)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Error, Field, Fields, Generics, Result, TypeParamBound, parse_quote};

use crate::source;

pub fn derive_interface(item: &DeriveInput) -> Result<TokenStream> {
    let name = &item.ident;
    let generics = bounded(&item.generics, parse_quote!(::hdl_gen::Signal));
    let (parameters, arguments, conditions) = generics.split_for_impl();
    let fields = named_fields(item)?.into_iter().filter_map(|field| field.ident.as_ref());
    let mapped = fields.map(|field| {
        let label = field.unraw().to_string();
        quote!(#field: ::hdl_gen::Interface::map_leaves(
            &self.#field, &::hdl_gen::internal::join(path, #label), visit))
    });
    // What `valid` and `payload` mean need not be said at every port.
    let is_library = std::env::var("CARGO_CRATE_NAME").is_ok_and(|name| name == "hdl_gen");
    let listed = named_fields(item)?.into_iter().filter_map(|field| {
        let (name, doc) = (field.ident.as_ref()?, source::doc(&field.attrs));
        let label = name.unraw().to_string();
        let own =
            (!is_library && !doc.is_empty()).then(|| quote!(docs.push((path.clone(), #doc));));
        Some(quote!({
            let path = ::hdl_gen::internal::join(path, #label);
            #own
            ::hdl_gen::Interface::list_docs(&self.#name, &path, docs);
        }))
    });
    Ok(quote! {
        impl #parameters ::hdl_gen::Interface for #name #arguments #conditions {
            fn map_leaves(&self, path: &str, visit: &mut ::hdl_gen::internal::Visitor<'_>) -> Self {
                Self { #(#mapped),* }
            }
            fn list_docs(&self, path: &str, docs: &mut ::std::vec::Vec<(::std::string::String, &'static str)>) {
                #(#listed)*
            }
        }
    })
}

pub fn derive_signal(item: &DeriveInput) -> Result<TokenStream> {
    let name = &item.ident;
    let interface = derive_interface(item)?;
    let mut generics = bounded(&item.generics, parse_quote!(::hdl_gen::Signal));
    for Field { ty, .. } in named_fields(item)? {
        generics.make_where_clause().predicates.push(parse_quote!(#ty: ::hdl_gen::Signal));
    }
    let (parameters, arguments, conditions) = generics.split_for_impl();
    Ok(quote! {
        #interface
        impl #parameters ::hdl_gen::Signal for #name #arguments #conditions {}
    })
}

pub fn named_fields(item: &DeriveInput) -> Result<Vec<&Field>> {
    match &item.data {
        Data::Struct(data) if matches!(data.fields, Fields::Named(_)) => {
            Ok(data.fields.iter().collect())
        }
        _ => Err(Error::new_spanned(&item.ident, "expected a struct with named fields")),
    }
}

pub fn bounded(generics: &Generics, bound: TypeParamBound) -> Generics {
    let mut generics = generics.clone();
    generics.type_params_mut().for_each(|parameter| parameter.bounds.push(bound.clone()));
    generics
}
