"""A file's declarations: where each one ends, what it declares, and whether it is for the host or the device.

This is no C++ parser. It finds brackets and a few keywords, and leaves every judgement of the code to NVRTC.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property

from gpusim.diagnostics import CompileError
from gpusim.nvrtc.tokens import Token, Tokens, closing, closing_angle, in_angles, split, split_once, text_at, top_level

_TAGS = ("struct", "class", "union", "enum")
_ON_DEVICE = re.compile(r"__(device|constant|shared|managed)__|(CUTE|CUTLASS|_CCCL|CUB|C10)_\w*DEVICE\w*")
_ATTRIBUTE = re.compile(r"__(launch_bounds|align|attribute|cluster_dims|maxnreg)__|__declspec|alignas|decltype|_Pragma")
_QUALIFIERS = re.compile(
    r"const|volatile|static|extern|register|inline|constexpr|typename|struct|enum|__\w+__|__restrict"
)
_BUILT_IN = re.compile(r"void|bool|char|short|int|long|float|double|signed|unsigned|auto")


@dataclass(eq=False)
class Declaration:
    """One declaration at namespace scope: a function with its body, a variable, a type and so on."""

    kind: str
    """One of:

    kernel    a `__global__` function
    function  a `__device__` or `constexpr` function
    variable  a variable in device memory
    constant  a `const` or `constexpr` variable
    type      a struct, an enum, an alias or a concept
    using     `using namespace`, which every kernel needs
    check     a `static_assert` or a `#pragma pack`, which every kernel needs too
    host      anything else; it is never compiled
    """
    tokens: Tokens
    names: set[str] = field(default_factory=set)
    """Code that mentions one of these needs this declaration."""
    scopes: tuple[NamespaceScope, ...] = ()
    name_at: int = 0
    """For a function, the index in `tokens` of its name; otherwise 0."""
    parameters_at: int = 0
    """The index of a function's `(`; otherwise 0."""
    body_at: int = 0
    """The index of the `{` of a function's body; 0 if there is no body."""

    @property
    def name(self) -> str:
        return self.tokens[self.name_at].text

    @property
    def namespace(self) -> list[str]:
        return [name for scope in self.scopes for name in scope.names]

    @property
    def qualified_name(self) -> str:
        """Such as `ns::reduce`, from the enclosing namespaces and any qualifiers that are written before the name."""
        start = self.name_at
        while text_at(self.tokens, start - 1) == "::" and start > 1:
            start -= 2
        return "::".join([*self.namespace, *(token.text for token in self.tokens[start : self.name_at + 1 : 2])])

    @cached_property
    def mentions(self) -> set[str]:
        """Every identifier that appears in it."""
        return {token.text for token in self.tokens if token.kind == "name"}

    @cached_property
    def _template_at(self) -> int | None:
        return next((i for i, token in enumerate(self.tokens[: self.name_at]) if token.text == "template"), None)

    @property
    def is_template(self) -> bool:
        return self._template_at is not None

    @property
    def template_parameters(self) -> list[Tokens]:
        at = self._template_at
        return in_angles(self.tokens, at + 1) if at is not None and self.tokens[at + 1].text == "<" else []

    @property
    def parameters(self) -> list[Tokens]:
        """Without their default values."""
        inside = self.tokens[self.parameters_at + 1 : closing(self.tokens, self.parameters_at)]
        return [split_once(item, "=")[0] for item in split(inside) if [token.text for token in item] != ["void"]]


@dataclass(frozen=True, eq=False)
class NamespaceScope:
    """A namespace or an `extern "C"` block."""

    opening: Tokens
    end: int

    @property
    def names(self) -> list[str]:
        return [t.text for t in self.opening if t.kind == "name" and t.text not in ("namespace", "inline", "extern")]


def declarations(tokens: Tokens) -> list[Declaration]:
    """Split a preprocessed file, whose brackets must be balanced, into its declarations."""
    found: list[Declaration] = []
    scopes: list[NamespaceScope] = []
    index = 0
    while index < len(tokens):
        if scopes and index == scopes[-1].end:
            scopes.pop()
            index += 1
        elif brace := _scope_brace(tokens, index):
            scopes.append(NamespaceScope(tokens[index : brace + 1], closing(tokens, brace)))
            index = brace + 1
        else:
            declaration = _read(tokens, index)
            declaration.scopes = tuple(scopes)
            index += len(declaration.tokens)
            if declaration.kind == "type":
                declaration.tokens = _without_host_methods(declaration.tokens)
            found.append(declaration)
    return found


def _scope_brace(tokens: Tokens, index: int) -> int | None:
    """If a namespace or an `extern "C"` block starts at `index`, the index of its `{`."""
    if tokens[index].text == "extern" and text_at(tokens, index + 2) == "{":
        return index + 2
    if tokens[index].text == "inline":
        index += 1
    if text_at(tokens, index) != "namespace":
        return None
    while index < len(tokens) and (tokens[index].kind == "name" or tokens[index].text == "::"):
        index += 1
    return index if text_at(tokens, index) == "{" else None


def _read(tokens: Tokens, start: int) -> Declaration:
    """The declaration that begins at `start`."""
    if tokens[start].kind == "pragma":
        return Declaration("check" if "pack" in tokens[start].text else "host", tokens[start : start + 1])
    if tokens[start].text.isupper() and text_at(tokens, start + 1) == "(":
        end = closing(tokens, start + 1) + 1
        if end < len(tokens) and tokens[end].kind == "name" and tokens[end].line != tokens[end - 1].line:
            return Declaration("host", tokens[start:end])  # a host library's macro, which needs no semicolon
    return _function_or_data(tokens, start)


def _function_or_data(tokens: Tokens, start: int) -> Declaration:
    """Scan to the declaration's `;`, or to the end of a function's body. A parameter list makes it a function."""
    name_at = parameters_at = last_name = 0
    is_data = False
    in_initialisers = False  # after the `:` of a constructor
    end = len(tokens)
    for index in top_level(tokens, start):
        text = tokens[index].text
        before = tokens[index - 1] if index > start else Token("punctuator", "")
        is_operator = tokens[last_name].text == "operator" and last_name >= start
        if text == ";":
            end = index + 1
            break
        if text == "}":  # The enclosing scope ends. At least one token is consumed, so that the caller advances.
            end = max(index, start + 1)
            break
        initialises_member = in_initialisers and before.text not in (")", "}", "...")  # as in `: count{0}`
        if text == "{" and parameters_at and not initialises_member:
            end = closing(tokens, index) + 1
            return _function(tokens[start:end], name_at - start, parameters_at - start, index - start)
        if parameters_at:
            in_initialisers |= text == ":"
        elif text == "(" and not is_data and not _ATTRIBUTE.fullmatch(before.text):
            following = tokens[index + 1]
            if following.text in ("*", "&") or following.kind in ("number", "string") or last_name < start:
                is_data = True  # `float (*f)(float)` or `dim3 block(16, 16)`
            else:
                name_at, parameters_at = last_name, index
        elif text in ("{", "typedef", "static_assert") or (text == "=" and not is_operator):
            is_data = True
        elif tokens[index].kind == "name" and not is_operator:
            last_name = index
    if parameters_at:
        return _function(tokens[start:end], name_at - start, parameters_at - start, 0)
    return _data(tokens[start:end])


def _function(tokens: Tokens, name_at: int, parameters_at: int, body_at: int) -> Declaration:
    head = {token.text for token in tokens[: body_at or len(tokens)]}
    if "__global__" in head:
        kind = "kernel"
    elif "constexpr" in head or any(_ON_DEVICE.fullmatch(word) for word in head):
        kind = "function"
    else:
        kind = "host"
    names = {tokens[name_at].text}
    before = [tokens[index].text for index in top_level(tokens[:name_at]) if tokens[index].text not in ("<", "~")]
    if len(before) > 1 and before[-1] == "::":
        # No code calls a constructor, destructor or operator by name, so it is needed wherever its class is.
        owner = before[-2]
        if owner == tokens[name_at].text or "operator" in names:
            names = {owner}
    return Declaration(kind, tokens, names, (), name_at, parameters_at, body_at)


def _data(tokens: Tokens) -> Declaration:
    """Any declaration but a function's."""
    level = list(top_level(tokens))
    words = [tokens[index].text for index in level]
    if "__global__" in words:
        place = tokens[level[words.index("__global__")]].place
        raise CompileError.at(place, "expected a kernel's name and parameters after `__global__`", kind="syntax")
    names = {tokens[index].text for index in declarators(tokens)}
    if words[0] == "static_assert":
        return Declaration("check", tokens)
    if words[:2] == ["using", "namespace"]:
        return Declaration("using", tokens)
    if words[0] == "namespace" or "using" in words or "concept" in words:
        before_equals = words[: words.index("=")] if "=" in words else words
        named = [word for word in before_equals if word.isidentifier()]
        return Declaration("type", tokens, set(named[-1:]))
    defines_struct = "struct" in words and "{" in words
    if any(_ON_DEVICE.fullmatch(word) for word in words) and not defines_struct:
        return Declaration("variable", tokens, names)
    tag = next((position for position, word in enumerate(words) if word in _TAGS), None)
    # With a body it defines a type. Without one, `struct A;` declares a type, but `struct A a;` a variable.
    if tag is not None and ("{" in words[tag:] or not names) and "=" not in words:
        head = level[tag:]
        if "{" in words:
            brace = words.index("{")
            head = level[tag:brace]
            names = _names_from_body(tokens, level[brace], is_enum=words[tag] == "enum")
        return Declaration("type", tokens, names | _type_names(tokens, head))
    if "typedef" in words:
        return Declaration("type", tokens, names)
    return Declaration("constant" if "const" in words or "constexpr" in words else "host", tokens, names)


def _names_from_body(tokens: Tokens, brace: int, is_enum: bool) -> set[str]:
    """The names that follow a type's body, as in `struct { ... } a, b;`, and an enum's enumerators."""
    end = closing(tokens, brace)
    after = [Token("name", "T"), *tokens[end + 1 :]]  # `declarators` expects a type first.
    names = {after[index].text for index in declarators(after)}
    if is_enum:
        names |= {item[0].text for item in split(tokens[brace + 1 : end]) if item}
    return names


def _type_names(tokens: Tokens, head: list[int]) -> set[str]:
    """The name after `struct`. A specialisation is also needed wherever one of its arguments is."""
    names: set[str] = set()
    for index in head:
        token = tokens[index]
        if token.text == ":":
            break
        if token.text == "<":
            names |= {t.text for t in tokens[index : closing_angle(tokens, index)] if t.kind == "name"}
        elif token.kind == "name" and token.text not in _TAGS and not _ATTRIBUTE.fullmatch(token.text):
            names.add(token.text)
    return {name for name in names if not _BUILT_IN.fullmatch(name)}


def declarators(tokens: Tokens) -> list[int]:
    """The indices of the names that `const float *a = x, b[4];` declares. Empty for what is no declaration."""
    found: list[int] = []
    has_type = False  # whether the type has been read, so that a further name is a variable's
    skipping = False  # over the rest of one declarator, up to the next comma
    for index in top_level(tokens):
        token = tokens[index]
        before, after = text_at(tokens, index - 1), text_at(tokens, index + 1)
        if skipping:
            skipping = token.text != ","
        elif token.text == "(" and not _ATTRIBUTE.fullmatch(before):
            if not has_type or after not in ("*", "&"):
                break
            # The name is inside the parentheses, as in `float (*rows)[4]`.
            inside = [i for i in range(index, closing(tokens, index)) if tokens[i].kind == "name"]
            found += [i for i in inside if not _QUALIFIERS.fullmatch(tokens[i].text)][:1]
            skipping = True
        elif token.kind != "name":
            if token.text not in ("*", "&", "&&", "::", "<", "(", "...", '"C"') and after != "[":
                break
        elif _QUALIFIERS.fullmatch(token.text) or token.text in ("template", "typedef", "alignas"):
            continue
        elif not has_type or after in ("::", "<") or _BUILT_IN.fullmatch(token.text):
            has_type = after != "::"
        elif after in ("", "=", "[", ",", ";", "{", "__attribute__") or (
            after == "(" and not _precedes_pointer_declarator(tokens, index)
        ):
            found.append(index)
            skipping = True
    return found


def _precedes_pointer_declarator(tokens: Tokens, index: int) -> bool:
    """Whether `(*` or `(&` follows the name at `index`, which is then still part of the type."""
    return text_at(tokens, index + 2) in ("*", "&")


def _without_host_methods(tokens: Tokens, depth: int = 0) -> Tokens:
    """A type's definition, less the methods that are for the host. NVRTC would try to compile their bodies."""
    brace = next((index for index in top_level(tokens) if tokens[index].text == "{"), None)
    if brace is None or any(token.text == "enum" for token in tokens[:brace]) or depth > 20:
        return tokens
    kept = list(tokens[: brace + 1])
    index = brace + 1
    end = closing(tokens, brace)
    while index < end:
        if text_at(tokens, index + 1) == ":" and tokens[index].text in ("public", "private", "protected"):
            kept += tokens[index : index + 2]
            index += 2
            continue
        member = _read(tokens, index)
        index += len(member.tokens)
        ending = [token.text for token in member.tokens[-3:-1]]
        # These methods decide the type's layout or how it is copied, so they stay even if they are for the host.
        affects_type = ending in (["=", "default"], ["=", "delete"]) or "virtual" in member.mentions
        if member.kind == "type":
            kept += _without_host_methods(member.tokens, depth + 1)
        elif member.kind != "host" or not member.parameters_at or affects_type:
            kept += member.tokens
    return [*kept, *tokens[end:]]
