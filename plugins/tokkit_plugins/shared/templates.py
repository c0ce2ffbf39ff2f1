"""The fallback chat templates differ only in the tokens around a turn."""

from string import Template

_TEMPLATE = Template("""\
{%- if tools or documents or messages | selectattr('tool_calls') | list -%}
    {{- raise_exception('The fallback template has no tools or documents. '
                        ~ 'Load the tokenizer with the chat_template of the model.') -}}
{%- endif -%}
{{- '$start' -}}
{%- for message in messages -%}
    {%- set text -%}
        {%- if message.content is string -%}
            {{- message.content -}}
        {%- else -%}
            {%- for part in message.content or [] -%}
                {%- if part.text is not string -%}
                    {{- raise_exception('The fallback template takes text parts only.') -}}
                {%- endif -%}
                {{- part.text -}}
            {%- endfor -%}
        {%- endif -%}
    {%- endset -%}
    {{- '$before_role' + message.role + '$after_role' + $text + '$end' -}}
{%- endfor -%}
{%- if add_generation_prompt -%}
    {{- '${before_role}assistant$after_role' -}}
{%- endif -%}
""")


def turns(*, start: str = "", before_role: str, after_role: str, end: str, trim: bool) -> str:
    """A template for plain conversations. The arguments are the contents of Jinja strings."""
    tokens = {"start": start, "before_role": before_role, "after_role": after_role, "end": end}
    return _TEMPLATE.substitute(tokens, text="(text | trim)" if trim else "text")
