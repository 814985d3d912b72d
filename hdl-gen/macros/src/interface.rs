//! `#[derive(Interface)]` and `#[derive(Signal)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Error, Field, Fields, Generics, Result, TypeParamBound, parse_quote};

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
    Ok(quote! {
        impl #parameters ::hdl_gen::Interface for #name #arguments #conditions {
            fn map_leaves(&self, path: &str, visit: &mut ::hdl_gen::internal::Visitor<'_>) -> Self {
                Self { #(#mapped),* }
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
