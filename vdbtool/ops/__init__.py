"""Operations that give a grid. Each makes a ``Volume``, and packs it."""
