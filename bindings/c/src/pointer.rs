//! Checks all that can be checked about a caller's pointer.

use std::ffi::{CStr, c_char};
use std::fmt::Display;
use std::mem::MaybeUninit;

use crate::error::{Failure, Result};

pub fn check<T>(pointer: *const T, what: impl Display) -> Result<()> {
    if pointer.is_null() {
        return Err(Failure::argument(format_args!("{what} is null")));
    }
    if !pointer.is_aligned() {
        return Err(Failure::argument(format_args!("{what} is not aligned")));
    }
    Ok(())
}

/// # Safety
/// Unless it is null, `pointer` points to `count` values that last for `'a`.
pub unsafe fn slice<'a, T>(pointer: *const T, count: usize, what: impl Display) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    check(pointer, what)?;
    // SAFETY: as the caller promises.
    Ok(unsafe { std::slice::from_raw_parts(pointer, count) })
}

/// # Safety
/// Unless it is null, `pointer` points to a string that ends in a zero and lasts for `'a`.
pub unsafe fn text<'a>(pointer: *const c_char, what: impl Display) -> Result<&'a str> {
    check(pointer, &what)?;
    // SAFETY: as the caller promises.
    let text = unsafe { CStr::from_ptr(pointer) }.to_str();
    text.map_err(|error| {
        Failure::argument(format_args!("{what} is not UTF-8, at byte {}", error.valid_up_to()))
    })
}

/// The place for a result, which may be uninitialised.
///
/// # Safety
/// Unless it is null, `pointer` is writable and nothing else uses it for `'a`.
pub unsafe fn result<'a, T>(pointer: *mut T, what: &str) -> Result<&'a mut MaybeUninit<T>> {
    check(pointer, what)?;
    // SAFETY: as the caller promises.
    Ok(unsafe { &mut *pointer.cast() })
}
