"""The Lark grammars, installed as `ruledsl.grammar`."""
