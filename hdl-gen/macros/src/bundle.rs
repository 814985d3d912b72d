//! `#[derive(Bundle)]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Data, DataEnum, DeriveInput, Error, Field, LitInt, Result, Type, parse_quote};

use crate::interface::{bounded, named_fields};
use crate::source;

pub fn derive(item: &DeriveInput) -> Result<TokenStream> {
    let bundle = match &item.data {
        Data::Enum(data) => derive_enum(item, data)?,
        _ => derive_struct(item)?,
    };
    let name = &item.ident;
    let generics = bounded(&item.generics, parse_quote!(::hdl_gen::Bundle));
    let (parameters, arguments, conditions) = generics.split_for_impl();
    Ok(quote! {
        #bundle
        impl #parameters ::hdl_gen::Operand for #name #arguments #conditions {
            type Sig = <Self as ::hdl_gen::Bundle>::Sig;
            fn into_signal(self, _: Option<Self::Sig>) -> Self::Sig {
                ::hdl_gen::Bundle::constant(self)
            }
        }
    })
}

fn derive_struct(item: &DeriveInput) -> Result<TokenStream> {
    let DeriveInput { vis, ident: name, generics: declared, .. } = item;
    let signal = format_ident!("{name}Sig");
    let signal_doc = format!("The fields of [`{name}`], as signals.");
    let fields = named_fields(item)?;
    let names: Vec<_> = fields.iter().map(|field| &field.ident).collect();
    let types: Vec<_> = fields.iter().map(|field| &field.ty).collect();
    let notes = fields.iter().map(|field| note_of(field)).collect::<Result<Vec<_>>>()?;
    let variables: Vec<_> = declared.type_params().map(|parameter| &parameter.ident).collect();

    // In `FooSig<T>`, `T` is already a signal.
    let signal_fields = fields.iter().map(|Field { attrs, vis, ident, ty, .. }| {
        let docs = attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
        let is_variable =
            matches!(ty, Type::Path(ty) if variables.iter().any(|name| ty.path.is_ident(*name)));
        let ty = if is_variable { quote!(#ty) } else { quote!(<#ty as ::hdl_gen::Bundle>::Sig) };
        quote!(#(#docs)* #vis #ident: #ty)
    });
    let generics = bounded(declared, parse_quote!(::hdl_gen::Bundle));
    let (parameters, arguments, conditions) = generics.split_for_impl();
    Ok(quote! {
        #[doc = #signal_doc]
        #[derive(Clone, Copy, ::hdl_gen::Signal)]
        #vis struct #signal #declared { #(#signal_fields),* }

        // Hardware alone may use it, through its signal type.
        const _: () = {
            #[allow(dead_code)]
            fn is_used #parameters (_: #name #arguments) #conditions {}
        };

        impl #parameters ::hdl_gen::Bundle for #name #arguments #conditions {
            type Sig = #signal<#(<#variables as ::hdl_gen::Bundle>::Sig),*>;
            const WIDTH: usize = 0 #(+ <#types as ::hdl_gen::Bundle>::WIDTH)*;

            fn write(&self, bits: &mut ::hdl_gen::internal::Bits) {
                #(::hdl_gen::Bundle::write(&self.#names, bits);)*
            }
            fn read(bits: &mut ::hdl_gen::internal::BitReader<'_>) -> Option<Self> {
                Some(Self { #(#names: ::hdl_gen::Bundle::read(bits)?),* })
            }
            fn zeros() -> Self::Sig {
                #signal { #(#names: <#types as ::hdl_gen::Bundle>::zeros()),* }
            }
            fn field_notes() -> ::std::vec::Vec<::hdl_gen::regmap::FieldNote> {
                let mut notes = ::std::vec::Vec::new();
                #(for note in <#types as ::hdl_gen::Bundle>::field_notes() {
                    notes.push(note.within(#notes));
                })*
                notes
            }
        }
    })
}

/// A field's doc comment, and the kind of access that it declares.
fn note_of(field: &Field) -> Result<TokenStream> {
    let docs = field.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
    let docs = docs.filter_map(|doc| Some(&doc.meta.require_name_value().ok()?.value));
    let mut access = quote!(None);
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("bundle")) {
        attribute.parse_nested_meta(|setting| {
            if !setting.path.is_ident("access") {
                return Err(setting.error("expected `access = KIND`"));
            }
            let kind: syn::Ident = setting.value()?.parse()?;
            access = quote!(Some(::hdl_gen::regmap::Access::#kind));
            Ok(())
        })?;
    }
    Ok(quote!(::std::concat!(#(#docs),*), #access))
}

fn derive_enum(item: &DeriveInput, data: &DataEnum) -> Result<TokenStream> {
    if let Some(variant) = data.variants.iter().find(|variant| !variant.fields.is_empty()) {
        return Err(Error::new_spanned(variant, "a hardware enum's variants have no fields"));
    }
    let name = &item.ident;
    let label = name.to_string();
    let variants: Vec<_> = data.variants.iter().map(|variant| &variant.ident).collect();
    let labels = variants.iter().map(ToString::to_string);
    let docs = data.variants.iter().map(|variant| source::doc(&variant.attrs));
    let needed = quote!((u128::BITS - (1 #(| Self::#variants as u128)*).leading_zeros()) as usize);
    let width = match declared_width(item)? {
        Some(width) => quote!({
            assert!(#width >= #needed, "a discriminant does not fit the declared width");
            #width
        }),
        None => needed,
    };
    Ok(quote! {
        impl ::hdl_gen::Variants for #name {
            const ALL: &'static [Self] = &[#(Self::#variants),*];
            const TYPE_NAME: &'static str = #label;
            fn code(self) -> u128 { self as u128 }
            fn name(self) -> &'static str { match self { #(Self::#variants => #labels),* } }
            fn doc_comment(self) -> &'static str { match self { #(Self::#variants => #docs),* } }
        }

        impl ::hdl_gen::Bundle for #name {
            type Sig = ::hdl_gen::Enum<Self>;
            const WIDTH: usize = #width;

            fn write(&self, bits: &mut ::hdl_gen::internal::Bits) {
                bits.push(*self as u128, Self::WIDTH);
            }
            fn read(bits: &mut ::hdl_gen::internal::BitReader<'_>) -> Option<Self> {
                ::hdl_gen::Variants::from_code(bits.take(Self::WIDTH))
            }
            fn zeros() -> Self::Sig {
                ::hdl_gen::Enum::from_code(::hdl_gen::uint(Self::WIDTH, 0))
            }
            fn constant(self) -> Self::Sig {
                ::hdl_gen::internal::variant(self)
            }
        }
    })
}

fn declared_width(item: &DeriveInput) -> Result<Option<LitInt>> {
    let mut width = None;
    for attribute in item.attrs.iter().filter(|attribute| attribute.path().is_ident("bundle")) {
        attribute.parse_nested_meta(|setting| {
            if !setting.path.is_ident("width") {
                return Err(setting.error("expected `width = N`"));
            }
            width = Some(setting.value()?.parse()?);
            Ok(())
        })?;
    }
    Ok(width)
}
