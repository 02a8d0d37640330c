//! The main suite: what programs mean, through the public API, on every engine and vector width.
//!
//! It is one binary because linking takes longer than most of the tests.

#[path = "../common/mod.rs"]
mod common;

mod arrays;
mod composing;
mod dtypes;
mod edges;
mod faults;
mod generator;
mod gradients;
mod growth;
mod ieee;
mod in_place;
mod independence;
mod indexing;
mod kinks;
mod known;
mod layouts;
mod loops;
mod modes;
mod operators;
mod plans;
mod products;
mod random;
mod slices;
mod small_axes;
mod solving;
mod special;
mod special_accuracy;
mod tensors;
mod threads;
mod vmap;
mod warnings;
